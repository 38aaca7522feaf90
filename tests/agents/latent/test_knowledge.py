"""What a user knows: context, the states, which actions are allowed, and how long they take."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from agents.latent import Episodes, Fit, fit_pomdp, read_log
from agents.planning import solve
from benchmarks.systems import clinic, with_noise

pytestmark = [pytest.mark.filterwarnings("ignore:these columns were"), pytest.mark.usefixtures("few_models")]

STAGES = ["well", "mild", "severe"]
NO_RECOVERY = {"wait": [("severe", "mild"), ("severe", "well"), ("mild", "well")]}


def clinic_log(n, seed):
    system, rng = clinic(), np.random.default_rng(seed)
    log = system.log(with_noise(lambda step: 0, 0.25, 3, rng), n, rng)
    return log.assign(pressure=log.pressure.round(), sex=rng.choice(["f", "m"], n)[log.episode])


def beliefs_along(policy, table):
    beliefs = []
    for row in table.to_dict("records"):
        if pd.isna(row["action"]):
            policy.start(row)
        else:
            policy.step(row["action"], row, row["reward"])
            beliefs.append(policy.belief)
    return beliefs


@pytest.fixture(scope="module")
def named_fit():
    return fit_pomdp(read_log(clinic_log(150, 0)), states=STAGES, never=NO_RECOVERY)


def test_a_column_that_never_changes_is_context_and_adds_no_state():
    log = read_log(clinic_log(150, 1))
    assert [column.name for column in log.context_columns] == ["age", "sex"]
    fit = fit_pomdp(log)
    assert (fit.model.n_states, fit.context) == (3, ("age",))
    assert not read_log(clinic_log(10, 1), context=[]).context_columns


def test_real_context_shifts_a_sensor_and_turns_the_policy():
    # The load changes at each step. It adds to the heat, and the fan pays only when it is high.
    rng, shape = np.random.default_rng(0), (80, 21)
    is_worn, load, fan = (
        (rng.random(shape) < 0.1).cumsum(axis=1) % 2,
        rng.uniform(0, 10, shape),
        rng.random(shape) < 0.5,
    )
    table = pd.DataFrame(
        {
            "episode": np.repeat(range(80), 21),
            "heat": rng.normal(3 * is_worn + 2 * load).ravel(),
            "load": load.ravel(),
            "action": np.where(fan, "fan", "idle").ravel(),
            "reward": (fan * np.where(load > 5, 1, -1)).ravel(),
        }
    )
    fit = fit_pomdp(read_log(table, context="load", observed="before"))
    assert (fit.counts.n_states, fit.context) == (2, ("load",))
    assert fit.predictions[0].error < 1.6 < 5 < fit.predictions[0].baseline
    policy = (advice := fit.recommend(horizon=5)).policy()
    assert [policy.start({"heat": 9, "load": 1}), policy.step("idle", {"heat": 9, "load": 9}, 0)] == [
        "idle",
        "fan",
    ]
    loads = np.linspace(0, 10, 200)
    earned = np.mean([np.sign(x - 5) * (policy.start({"heat": 2 * x, "load": x}) == "fan") for x in loads])
    assert earned > 0.4 and advice.estimate == pytest.approx(earned * (1 - 0.95**5) / 0.05, abs=0.3)


def test_an_outcome_on_every_row_is_not_taken_for_context():
    log = clinic_log(30, 0)
    with pytest.raises(ValueError, match=r"total is the same on all rows.*its return.*context='total'"):
        read_log(log.assign(total=log.groupby("episode").reward.transform("sum")))


@pytest.mark.parametrize("name", ["True State", "return_to_go", "propensity"])
def test_a_column_that_is_named_like_hindsight_is_no_sensor_unless_it_is_listed(name):
    table = clinic_log(2, 0).rename(columns={"pressure": name})
    with pytest.raises(ValueError, match=f"{name} is named like something that a policy cannot see"):
        read_log(table)
    assert read_log(table, observation=["marker", name]).columns[1].name == name


def test_named_states_have_their_meaning_and_keep_to_what_never_happens(named_fit):
    later = clinic_log(20, 2)
    beliefs, markers = named_fit.beliefs(read_log(later)), later.marker[later.action.notna()].to_numpy()
    assert [*beliefs] == STAGES == [*named_fit.model.state_names]
    assert markers @ beliefs.to_numpy() / beliefs.sum().to_numpy() == pytest.approx([1, 2, 3.2], abs=0.25)
    outcomes = named_fit.model.outcomes
    assert (outcomes.next_state >= outcomes.state)[outcomes.action == 2].all() and not named_fit.warnings


def test_what_never_happens_names_the_states_in_any_order():
    log = read_log(clinic_log(60, 0).drop(columns=["age", "sex", "pressure"]))
    fit = fit_pomdp(log, states=["severe", "well", "mild"], never=NO_RECOVERY)
    assert np.argsort(fit.model.expected_reward.reshape(3, 3).sum(axis=1)).tolist() == [0, 2, 1]
    wrong = fit_pomdp(log, states=2, never={"surgery": [(1, 0), ("0", "1")]})
    assert "`never` rules out" in wrong.warnings[0]


def test_a_refit_keeps_its_states_and_their_names(named_fit):
    later = read_log(clinic_log(100, 3))
    refit = fit_pomdp(later, seed=1, start_from=named_fit)
    assert (refit.state_names, refit.never, refit.context) == (
        named_fit.state_names,
        named_fit.never,
        ("age",),
    )
    assert (refit.beliefs(later).idxmax(axis=1) == named_fit.beliefs(later).idxmax(axis=1)).mean() > 0.9


def test_a_stored_fit_and_its_exported_policy_have_the_same_beliefs(named_fit, tmp_path):
    named_fit.save(tmp_path / "fit")
    fit, table = Fit.load(tmp_path / "fit"), clinic_log(3, 4)  # too few episodes to show what is context
    assert (fit.never, fit.predictions, fit.model.digest) == (
        named_fit.never,
        named_fit.predictions,
        named_fit.model.digest,
    )
    policy = fit.recommend(horizon=3).policy()
    assert (policy.columns, policy.states) == (["marker", "pressure", "age"], STAGES)
    np.testing.assert_allclose(beliefs_along(policy, table), named_fit.beliefs(read_log(table)), atol=1e-4)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"never": NO_RECOVERY}, "never needs states"),
        ({"states": ["a", "a"]}, "names that differ"),
        ({"states": STAGES, "never": {"wiat": [("mild", "well")]}}, "did you mean wait"),
        ({"states": STAGES, "never": {"wait": ("mild", "well")}}, "a list of pairs"),
        ({"states": 1, "never": {"wait": [(0, 0)]}}, "nowhere to lead"),
        ({"start_from": "fit.npz"}, r"Fit\.load"),
    ],
)
def test_faulty_knowledge_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        fit_pomdp(read_log(clinic_log(2, 0)), **keywords)


def mail_log():
    """A mail pays 1, but none may follow it at the next step."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(40):
        can_send = True
        for _ in range(10):
            sends = can_send and rng.random() < 0.4
            rows.append((episode, "send" if sends else "wait", can_send, not sends, float(sends)))
            can_send = not sends
    return pd.DataFrame(rows, columns=["episode", "action", "can_send", "can_send_next", "reward"])


@pytest.mark.parametrize("column", ["can_send", "can_send_next"])
def test_an_action_is_taken_only_where_it_is_allowed(column):
    fit = fit_pomdp(read_log(mail_log(), observation=[], available={"send": column}), 1)
    policy = (advice := fit.recommend()).policy()
    assert [policy.start({column: True}), policy.step("send", {column: False}, 1)] == ["send", "wait"]
    assert advice.estimate == pytest.approx(5, abs=0.1)  # every other step
    with pytest.raises(ValueError, match=f"took 'send' where {column} is false"):
        fit.evaluate(lambda: type("Spam", (), dict.fromkeys(("start", "step"), lambda *_: "send"))())
    with pytest.raises(ValueError, match=f"the action is 'send', though {column} is false"):
        read_log(mail_log().assign(**{column: False}), observation=[], available={"send": column})


def test_an_action_that_takes_longer_is_discounted_for_its_time():
    rng, rows = np.random.default_rng(0), []
    for episode in range(30):
        date = pd.Timestamp("2020")
        while date.year == 2020:
            action, days, cost = [("patch", 1, 1), ("overhaul", 30, 5)][rng.integers(2)]
            rows.append((episode, date, action, cost))
            date += pd.Timedelta(days, "D")
    table = pd.DataFrame(rows, columns=["episode", "date", "action", "cost"])
    fit = fit_pomdp(read_log(table, observation=[], time_step="1D"), 0.95)
    advice, best = fit.recommend(), -5 / (1 - 0.95**30)
    assert advice.policy().start() == "overhaul" and advice.is_gain
    assert [advice.estimate, solve(fit.model, iterations=5).lower] == pytest.approx([best] * 2, abs=0.02)
    assert abs(advice.logged + 3 / (1 - (0.95 + 0.95**30) / 2)) < advice.logged_margin
    assert read_log(table, observation=[], time_step="row", unmarked_end="truncated").clock is None
    with pytest.raises(ValueError, match="give it with a unit"):
        read_log(table, observation=[], time_step=30)


def test_a_long_gap_moves_the_state_more_than_a_short_one():
    # A bit flips at the rate 0.03 a day, so in d days it changes with probability (1 - exp(-0.06 d)) / 2.
    rng, shape = np.random.default_rng(0), (100, 21)
    days, bets = rng.choice([1, 40], shape), rng.integers(2, size=shape)
    bits = (rng.random(shape) < (1 - np.exp(-0.06 * days)) / 2).cumsum(axis=1) % 2
    dates = pd.Timestamp("2020") + pd.to_timedelta(days.cumsum(axis=1).ravel(), "D")
    table = pd.DataFrame({"episode": np.repeat(range(100), 21), "date": dates, "action": bets.ravel()})
    table = table.assign(
        x=rng.normal(4 * bits).ravel(), reward=(bets == np.roll(bits, 1, axis=1)).ravel() * 1.0
    )
    table.loc[::21, ["action", "reward"]] = np.nan
    fit = fit_pomdp(read_log(table, time_step="10D"), 0.9)
    policy, beliefs = fit.recommend(horizon=5, sees_rewards=False).policy(), []
    for date in ("2024-01-02", "2024-02-10"):
        policy.start({"x": 5, "date": "2024-01-01"})
        high = policy.belief.argmax()
        policy.step(0, {"x": None, "date": date})
        beliefs.append(policy.belief[high])
    assert fit.counts.n_states == 2 and beliefs == pytest.approx([0.971, 0.545], abs=0.04)
    with pytest.raises(ValueError, match="time_step="), pytest.warns(UserWarning, match="uneven"):
        fit.score(read_log(table))


def test_a_reward_that_is_a_sensor_too_is_evidence_once():
    rng, shape = np.random.default_rng(0), (60, 21)
    pain = rng.normal(2.0 * ((rng.random(shape) < 0.1).cumsum(axis=1) % 2)).round(2).ravel()
    table = pd.DataFrame({"episode": np.repeat(range(60), 21), "pain": pain, "action": "wait"})
    with pytest.warns(UserWarning, match="last action of 60 episodes"):
        log = read_log(table, cost="pain", observation="pain", observed="before")
    assert (log.rewards == -log.readings[:, 0]).all() and log.n_steps == 1200
    both, alone = fit_pomdp(log), fit_pomdp(replace(log, rewards=0 * log.rewards))
    assert both.counts.n_states == 2
    np.testing.assert_allclose(np.sort(both.beliefs(log)), np.sort(alone.beliefs(log)), atol=0.02)
    low, high = np.sort(both.model.expected_reward.ravel())
    assert -2 < low < -1.5 < -0.5 < high < 0  # the state stays nine times in ten, so -1.8 and -0.2


def test_a_reward_may_be_in_words():
    table = pd.DataFrame({"episode": 0, "action": "a", "observation": "x", "reward": ["Won ", None, "lost"]})
    assert read_log(table, reward_values={"won": 1, "lost": -2, "": 0}).rewards.tolist() == [1, 0, -2]
    with pytest.raises(ValueError, match=r"row 0 has 'Won' as reward.*reward_values="):
        read_log(table)
    with pytest.raises(ValueError, match="row 2 has 'lost' as reward; reward_values has only 'won'"):
        read_log(table, reward_values={"won": 1})


def test_a_folder_has_a_file_for_each_episode(tmp_path):
    (tmp_path / "ann.csv").write_text("action,observation,reward\na,x,1\nb,y,2\n")
    (tmp_path / "bob.CSV").write_text("Reward;Action;Observation\n0,5;b;x\n4;a;x\n")
    (tmp_path / "notes.txt").write_text("two subjects")
    log = read_log(tmp_path)
    assert (log.lengths.tolist(), log.rewards.tolist(), log.actions.tolist()) == (
        [2, 2],
        [1, 2, 0.5, 4],
        [0, 1, 1, 0],
    )
    (tmp_path / "cy.csv").write_text("action,observation,reward\na,x,1\nb,y,high\n")
    with pytest.raises(ValueError, match=r"line 3 of cy\.csv has 'high'"):
        read_log(tmp_path)


def test_a_fit_says_when_its_limit_keeps_it_below_the_last_observation():
    places = np.arange(400) % 8
    log = read_log(pd.DataFrame({"episode": 0, "action": "on", "observation": places, "reward": 0}))
    assert "needs 9 states; give a higher limit" in fit_pomdp(log, max_states=2).warnings[0]


def test_many_actions_and_many_observations_are_taken():
    rng, names = np.random.default_rng(0), [tuple(map(str, range(n))) for n in (25, 716)]
    log = Episodes(
        rng.integers(25, size=40), rng.integers(716, size=40), rng.random(40), [40], [False], [-1], *names
    )
    assert fit_pomdp(log, max_states=1).counts.emission.shape[:2] == (25, 716)
