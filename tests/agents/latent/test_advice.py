import runpy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from agents.experiments.cli import main
from agents.latent import Episodes, fit_pomdp, read_log
from agents.latent.advice.logged import logged_return, stretches
from benchmarks.systems import courier, fork, machine, tiger, with_noise

pytestmark = [
    pytest.mark.filterwarnings("ignore:these columns were taken"),
    pytest.mark.usefixtures("few_models"),
]


def habitual_log(system, n, seed=0, noise=0.15):
    rng = np.random.default_rng(seed)
    return system.log(with_noise(system.planner(forgetting=0.4), noise, len(system.actions), rng), n, rng)


def real_returns(make_policy, system, n):
    return system.returns(system.following(make_policy), n, np.random.default_rng(1))


@pytest.fixture(scope="module")
def machine_fit():
    log = habitual_log(machine(), 100)
    return fit_pomdp(read_log(log.assign(fahrenheit=log.temperature * 1.8 + 32)), 0.97)


@pytest.fixture(scope="module")
def advice(machine_fit):
    return machine_fit.recommend()


def test_the_exported_policy_earns_what_its_interval_says(advice, tmp_path):
    advice.export(path := tmp_path / "policy.py")
    real = real_returns(runpy.run_path(path)["Policy"], machine(), 40).mean()
    assert advice.logged < advice.low < real < advice.high + 1 and advice.is_gain
    assert real > 22  # the planner earns 23.5, and 20.1 without seeing rewards
    with pytest.raises(FileExistsError):
        advice.export(path)


def test_the_exported_policy_has_the_fits_beliefs(machine_fit, advice):
    log = habitual_log(machine(), 1, seed=5).assign(fahrenheit=np.nan)
    policy, beliefs = advice.policy(), []
    first, *rows = log.to_dict("records")
    policy.start(first)
    for row in rows:
        policy.step(row["action"], row, row["reward"])
        beliefs.append(policy.belief)
    np.testing.assert_allclose(beliefs, machine_fit.beliefs(read_log(log, real="fahrenheit")), atol=1e-4)
    assert policy.columns == ["vibration", "temperature"]  # the others add nothing
    with pytest.raises(ValueError, match="give None for a missing one"):
        policy.step("run", {"vibraton": 1.0, "temperature": None})


def test_rewards_that_are_not_seen_in_time_are_not_used(machine_fit, advice):
    blind = machine_fit.recommend(horizon=100, sees_rewards=False)
    assert blind.estimate < advice.estimate - 2
    first, second, readings = blind.policy(), blind.policy(), {"vibration": 1.2, "temperature": None}
    for policy, reward in ((first, 1.0), (second, -3.0)):
        policy.step(policy.start(readings), readings, reward)
    assert (first.belief == second.belief).all()


def test_a_short_log_proves_nothing_and_says_what_to_try():
    system = machine()
    advice = fit_pomdp(read_log(habitual_log(system, 10)), 0.97).recommend()
    assert not advice.is_gain and advice.low < real_returns(advice.policy, system, 20).mean()
    assert "cannot show" in str(advice) and f"{advice.experiments[0].action!r} in state-" in str(advice)


def test_what_an_operator_always_remembers_is_not_taken_to_be_needless():
    system, rng = fork(), np.random.default_rng(0)
    advice = fit_pomdp(read_log(system.log(system.planner(), 300, rng))).recommend()
    assert advice.estimate > 3.9 and real_returns(advice.policy, system, 20).mean() < 1  # the fit is fooled
    assert advice.low < 1 and not advice.is_gain


def test_a_shortcut_that_takes_two_of_the_operators_errors_is_not_called_a_gain():
    system, rng = courier(), np.random.default_rng([302, 6, 300, *b"expert"])
    log = system.log(with_noise(system.planner(), 0.02, 2, rng), 300, rng)
    advice = fit_pomdp(read_log(log), system.discount, 302).recommend(system.steps)
    assert advice.estimate > 15  # the fit is fooled, since the planner earns 11
    assert advice.low < advice.logged


def test_the_logged_return_goes_on_where_an_episode_was_cut_short():
    # Every step pays 1, and half of the episodes that reach their second step end there.
    lengths, ended = [1] * 8 + [2, 2, 3, 3], [False] * 8 + [True, True, False, False]
    steps = np.zeros(sum(lengths), int)
    log = Episodes(steps, steps, steps + 1.0, lengths, ended, [-1] * 12, ("wait",), ("nothing",))
    assert logged_return(log, stretches(log, 3), 0.5, 3).mean == pytest.approx(1 + 0.5 + 0.25 / 2)


def test_names_stay_text_in_a_file_that_needs_only_numpy(tmp_path):
    names = ('"""\nraise SystemExit(3) #', "ö'\\", "$x^{$")
    log = read_log(habitual_log(tiger(), 20, noise=0.5).rename(columns={"growl": "{TABLES}"}))
    advice = fit_pomdp(replace(log, action_names=names)).recommend()
    advice.export(tmp_path / "policy.py")
    advice.plot(tmp_path / "picture.png")
    code = "import policy, sys; print(ascii(policy.Policy().actions), {'agents', 'pandas'} & {*sys.modules})"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout == f"{list(names)!a} set()\n"


def test_the_command_prints_the_advice_and_solve_gives_no_narrow_error(tmp_path, capsys):
    habitual_log(machine(), 10).rename(columns={"episode": "unit"}).to_csv(log := tmp_path / "log.csv")
    assert main(["fit", str(log)]) == 2
    assert "name it with --episode NAME, or give --episode with no name" in capsys.readouterr().err
    files = [f"--{flag}={tmp_path / name}" for flag, name in (("out", "m.npz"), ("policy", "p.py"))]
    assert main(["fit", str(log), *files, "--episode", "unit", "--observation", "vibration"]) == 0
    said = capsys.readouterr().out
    assert "vibration (real)" in said and "not used: temperature, humidity" in said and "cannot show" in said
    assert (tmp_path / "p.py").exists()
    assert main(["solve", str(tmp_path / "m.npz"), "--iterations", "2", "--episodes", "50"]) == 0
    said = capsys.readouterr().out
    assert "±" not in said and "real system" in said


def test_a_log_without_rewards_gets_a_fit_but_no_advice():
    fit = fit_pomdp(read_log(habitual_log(tiger(), 5).drop(columns="reward"), reward=[]))
    with pytest.raises(ValueError, match="no rewards"):
        fit.recommend()


def alarm_log(offset=0.0):
    """A fix pays 1 after an alarm, and costs 1 otherwise."""
    rng = np.random.default_rng(0)
    alarm, fixes = rng.random((2, 20, 31)) < 0.5
    columns = {
        "episode": np.repeat(range(20), 30),
        "action": np.where(fixes[:, 1:], "fix", "run").ravel(),
        "observation": np.where(alarm[:, 1:], "true", "false").ravel(),
        "reward": offset + (fixes[:, 1:] * np.where(alarm[:, :-1], 1, -1)).ravel(),
    }
    return read_log(pd.DataFrame(columns))


def test_a_constant_in_the_rewards_only_shifts_the_advice():
    plain, shifted = (fit_pomdp(alarm_log(offset), 0.7).recommend(30) for offset in (0, -1e5))
    shift = -1e5 * (1 - 0.7**30) / 0.3
    assert shifted.estimate - shift == pytest.approx(plain.estimate, abs=0.2)
    assert shifted.logged - shift == pytest.approx(plain.logged)


def test_the_policy_knows_a_category_by_its_usual_spellings():
    policy = fit_pomdp(alarm_log(), 0.7).recommend().policy()
    policy.start()
    with pytest.warns(UserWarning, match="planned to read each reward"):
        policy.step("run", {"observation": "true"})
    for alarm in ("true", True, np.True_, " TRUE"):
        assert policy.step("run", {"observation": alarm}, 0) == "fix"
    assert policy.step("run", {"observation": False}, 0) == "run"
    policy.step("run", {"observation": pd.NA}, None)
    with pytest.warns(UserWarning, match="never showed observation as 'maybe'"):
        policy.step("run", {"observation": "maybe"}, 0)


def test_new_rewards_and_categories_lower_the_score():
    log = alarm_log()
    fit = fit_pomdp(log)
    assert fit.score(replace(log, rewards=1000 * log.rewards)) < fit.score(log) - 2
    table = pd.DataFrame({"episode": 0, "action": "a", "obs_a": ["x", "y"] * 20, "obs_b": 0.5, "reward": 0})
    fit = fit_pomdp(read_log(table))
    assert fit.score(read_log(table.assign(obs_a="z"))) < fit.score(read_log(table)) - 2


def test_the_operators_interval_holds_where_few_episodes_last():
    held = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        lengths = rng.geometric(0.25, 300).clip(max=16)
        rewards, none = rng.normal(3, 1, lengths.sum()), np.zeros(lengths.sum(), int)
        log = Episodes(none, none, rewards, lengths, [False] * 300, [-1] * 300, ("wait",), ("nothing",))
        logged = logged_return(log, stretches(log, 16), 1, 16)
        held += abs(logged.mean - 48) < logged.margin
    assert 0.85 <= held / 200 < 0.98


@pytest.mark.parametrize("is_marked", [True, False])
def test_a_probability_of_survival_is_at_most_one(is_marked):
    rng = np.random.default_rng(0)
    is_last = np.tile([False] * 5 + [True], 30)
    columns = {"action": rng.integers(4, size=180), "observation": rng.integers(3, size=180)}
    columns |= {"reward": is_last * (rng.random(180) < 0.8), "terminated": is_last & is_marked}
    advice = fit_pomdp(read_log(pd.DataFrame({"episode": np.arange(180) // 6, **columns})), 1).recommend()
    assert 0 <= advice.low <= advice.estimate <= advice.high <= 1


def test_a_single_decision_reads_its_sensors():
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=600), rng.integers(2, size=600)
    pays = rng.random(600) < np.where(action == (x > 0), 0.8, 0.2)
    log = pd.DataFrame({"episode": range(600), "x": x, "action": action, "reward": pays, "terminated": True})
    advice = fit_pomdp(read_log(log, observed="before")).recommend()
    assert [advice.policy().start({"x": x}) for x in (-1, -0.4, 0.4, 1)] == ["0", "0", "1", "1"]
    assert advice.low < 0.8 < advice.high and advice.is_gain


def test_the_advice_says_what_it_assumes(advice):
    assert "assumes that whoever acted knew no more than the log holds" in str(advice)


def test_scarce_actions_share_one_warning():
    log = alarm_log()
    fit = fit_pomdp(replace(log, action_names=(*log.action_names, *"abcdefgh")))
    (warning,) = (each for each in fit.warnings if "covered" in each)
    assert "'e' and 3 more are hardly covered" in warning


def test_the_policy_takes_the_logs_own_spellings_and_its_costs(advice):
    log = alarm_log(offset=-3)
    policy = fit_pomdp(replace(log, action_names=("-5", "5"), is_cost=True), 0.7).recommend().policy()
    policy.start()
    assert policy.step("−5", {"observation": "true"}, cost="2") == "-5"
    with pytest.raises(ValueError, match="give cost=2 or reward=-2"):
        policy.step("5", {"observation": "true"}, 2)
    plain, spelled = advice.policy(), advice.policy()
    for each, vibration, gap, reward in ((plain, -0.5, None, -3), (spelled, "−0,5", "–", "−3")):
        readings = {"vibration": vibration, "temperature": gap}
        each.step(each.start(readings), readings, reward)
    assert (plain.belief == spelled.belief).all()
