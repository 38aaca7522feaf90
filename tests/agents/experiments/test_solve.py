import re
import runpy

import pytest

from agents.experiments.cli import main
from agents.planning import load_policy
from pomdp_gym import make_model, save_pomdp
from tests.small_models import tiger_model

QUICK = ["--iterations", "10", "--episodes", "500"]


def numbers(pattern, text):
    return [float(number) for number in re.search(pattern, text).groups()]


def test_solve_shows_progress_then_bounds_return_and_why_they_differ(capsys):
    assert main(["solve", "shopping", *QUICK]) == 0
    out, err = capsys.readouterr()
    lower, upper = numbers(r"between (\S+) and (\S+)", out)
    mean, stderr = numbers(r"planner's policy, 50 steps: (\S+) ± (\S+)", out)
    assert 0.995 * 42.889 <= lower <= 42.889 <= upper
    assert mean == pytest.approx(39.298, abs=4 * stderr)
    assert "-24.765 (exact)" in out
    assert "leaves out 7.7%" in " ".join(out.split())
    assert "iteration 10" in err


@pytest.mark.parametrize(("limit", "steps"), [(7, 7), (-1, 20)])
def test_solve_reads_a_file_and_its_settings(tmp_path, capsys, limit, steps):
    save_pomdp(tiger_model(), path := tmp_path / "mine.pomdp")
    assert (
        main(["solve", str(path), *QUICK, "--env-kwargs", "discount=0.5", f"max_episode_steps={limit}"]) == 0
    )
    (random,) = numbers(rf"random policy, {steps} steps: (\S+)", capsys.readouterr().out)
    assert random == pytest.approx(-91 / 3 * (1 - 0.5**steps) / 0.5, rel=1e-4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("Tiger --env-kwargs discount=1", "discount below 1"),
        ("Tiger --env-kwargs max_episode_steps=0", "max_episode_steps is 0"),
        ("Tiger --seconds 0", "seconds is 0"),
        ("Tiger --episodes 0", "episodes is 0"),
        ("Tiger --episodes 1000000000", "the limit"),
        ("Tiger --iterations 1000000000", "the limit"),
        ("Tiger --env-kwargs discount=0.999999999 max_episode_steps=-1", "the limit"),
        ("Tiger --env-kwargs env_id=3", "doors, accuracy"),
        ("Tiger --horizon 0", "horizon is 0"),
        ("Tiger --horizon 3 --out plan", "--out needs"),
        ("Battleship --seconds 3 --simulations 5", "takes --simulations"),
        ("LightDark --iterations 3", "needs a table"),
        ("LightDark --seconds 0", "seconds is 0"),
        ("LightDark --policy policy.txt", "end in .py or .onnx"),
        ("LightDark --against Threshold", "module:name"),
        ("LightDark --against collections:Counter", "no rule"),
        ("Tigre", "Tiger"),
        ("CartPole-v1", "no POMDP model"),
    ],
)
def test_bad_input_gets_one_line_before_any_planning(capsys, words, message):
    assert main(["solve", *words.split()]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_solve_saves_the_plan_and_draws_its_graph(tmp_path, capsys):
    assert main(["solve", "Tiger", *QUICK, "--out", str(tmp_path)]) == 0
    assert "policy graph: 19.37 with no time limit" in capsys.readouterr().out
    model = make_model("Tiger")
    assert load_policy(tmp_path / "policy.pg", model).value(model) == pytest.approx(19.371, abs=1e-3)
    assert load_policy(tmp_path / "policy.alpha", model).lower == pytest.approx(19.371, abs=0.01)
    dot = (tmp_path / "controller.dot").read_text("utf-8")
    assert (dot.count('label="listen'), dot.count('label="open-'), dot.count("->")) == (3, 2, 9)
    assert (tmp_path / "controller.png").exists()

    assert main(["solve", "Tiger", *QUICK, "--nodes", "2", "--out", str(tmp_path)]) == 0
    (tmp_path / "controller.dot").write_text("mine")
    assert main(["solve", "Tiger", *QUICK, "--out", str(tmp_path)]) != 0
    assert "holds controller.dot, which this command did not write" in capsys.readouterr().err
    assert (tmp_path / "controller.dot").read_text() == "mine"


def test_solve_plans_for_a_horizon_without_a_discount(capsys):
    assert main(["solve", "Tiger", "--horizon", "3", "--env-kwargs", "discount=1"]) == 0
    # Listen twice, then open if they agree: -2 + 10 × 0.85² - 100 × 0.15² - 2 × 0.85 × 0.15.
    assert "best value, 3 steps: between 2.72 and 2.72" in capsys.readouterr().out


def test_solve_plans_online_without_a_table(capsys):
    settings = ["--env-kwargs", "size=2", "rocks=1", "table=false"]
    assert main(["solve", "RockSample", "--episodes", "2", *settings]) == 0
    out = capsys.readouterr().out
    assert "There is no table" in out
    assert numbers(r"online planner, 100 steps: (\S+)", out)[0] > 8


class Guess:
    def start(self, observation):
        return 0

    def step(self, action, observation, reward):
        return 0


class RightOnly(Guess):
    """The best policy of Walk."""

    def start(self, observation):
        return 1

    def step(self, action, observation, reward):
        return 1


def test_solve_writes_a_plan_that_beats_the_rule_and_never_over_a_file(tmp_path, capsys):
    words = ["solve", "Tiger", *QUICK, "--against", f"{__name__}:Guess", "--policy", str(tmp_path / "p.py")]
    assert main(words) == 0
    gain, low, high = numbers(
        r"gain over the rule: (\S+) \(95% interval (\S+) to (\S+)\)", capsys.readouterr().out
    )
    # The optimum is 19.37, and listening forever is worth -20. The limit cuts off 0.6% of each.
    assert gain == pytest.approx(39.37 * (1 - 0.95**100), abs=high - low)
    assert runpy.run_path(str(tmp_path / "p.py"))["Policy"]().start(2) == 0
    assert main(words) != 0
    assert "or --overwrite" in capsys.readouterr().err


def test_solve_learns_for_a_simulator_and_keeps_a_rule_that_it_cannot_beat(tmp_path, capsys):
    given = ["--against", f"{__name__}:RightOnly", "--policy", str(tmp_path / "p.py"), "--out", str(tmp_path)]
    assert main(["solve", "tests.simulators:Walk", "--seconds", "0.3", "--episodes", "20", *given]) == 0
    out, err = capsys.readouterr()
    assert "100%" in err
    assert numbers(r"your rule, 100 steps: (\S+)", out) == [0.25]
    assert f"Keep {__name__}:RightOnly" in out
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"agent.npz", "curve.png"}
