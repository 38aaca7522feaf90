import json

import pandas as pd
import pytest

from agents.experiments.cli import main
from agents.experiments.report import style
from tests.agents.experiments.helpers import run_folders, summary, train
from tests.agents.experiments.report.made_up import rows, unpadded

FLAGS = "--env TMaze --env-kwargs length=1 max_episode_steps=9 --algo pasql --steps 20000 --episodes 40"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("agents.tabular.PASQL.plot_iterates", lambda agent, path: path.touch())
        assert train(f"{FLAGS} --evaluations 0 --n-seeds 2", out) == 0
    return out


@pytest.fixture
def figures(monkeypatch):
    drawn = []
    monkeypatch.setattr(style, "save", lambda figure, out, name: drawn.append(figure) or [])
    return drawn


def evaluate(*words):
    return main(["evaluate", *map(str, words)])


def test_one_episode_has_null_as_its_standard_error(runs, capsys):
    assert evaluate(run_folders(runs)[0], "--episodes", 1) == 0
    assert json.loads(capsys.readouterr().out, parse_constant=pytest.fail)["return_stderr"] is None


def test_the_parameters_that_another_env_drops_are_named(runs, capsys):
    assert evaluate(run_folders(runs)[0], "--env", "TMaze", "--env-kwargs", "length=2") == 0
    assert "drops the run's max_episode_steps=9;" in capsys.readouterr().err
    assert evaluate(run_folders(runs)[0], "--env-kwargs", "length=2") == 0
    assert "drops" not in capsys.readouterr().err


def test_a_varied_parameter_gives_each_seeds_return_and_the_planners(runs, tmp_path, capsys, figures):
    assert evaluate(runs, "--vary", "length=3,1", "--planner-iterations", 3, "--out", tmp_path) == 0
    found = {(row["value"], row["seed"]): row for row in rows(tmp_path / "evaluations.csv")}
    assert len(found) == 4
    for folder in run_folders(runs):
        assert float(found["1", folder.name]["return_mean"]) == summary(folder)["return_mean"]
    assert [found[length, "0"]["as_trained"] for length in "13"] == ["1", "0"]
    assert "| pasql | 3 | 2 |" in unpadded(capsys.readouterr().out)
    (axes,) = figures[0].axes
    means = [sum(float(found[length, seed]["return_mean"]) for seed in "01") / 2 for length in "13"]
    assert axes.lines[0].get_xydata().ravel() == pytest.approx([1, means[0], 3, means[1]])
    assert axes.lines[1].get_ydata() == pytest.approx([4 * 0.9**3, 4 * 0.9**5])


def test_the_score_does_not_fall_with_the_discount(runs, tmp_path, figures):
    words = ["--vary", "discount=0.9,0.5", "--planner-iterations", 3, "--out", tmp_path]
    assert evaluate(run_folders(runs)[0], *words) == 0
    high, low = (row for _, row in pd.read_csv(tmp_path / "evaluations.csv").iterrows())
    for row in (high, low):
        best = 4 * row.value**3
        assert row.score == pytest.approx((row.return_mean - row.blind_return) / (best - row.blind_return))
    assert low.return_mean < high.return_mean / 2 and low.score >= high.score
    assert figures[1].axes[0].lines[0].get_ydata() == pytest.approx([low.score, high.score])


def test_only_the_same_question_replaces_an_unchanged_answer(runs, tmp_path, figures):
    def ask(vary):
        assert (
            evaluate(run_folders(runs)[0], "--vary", vary, "--planner-iterations", 3, "--out", tmp_path) == 0
        )
        return sorted(path.name for path in tmp_path.glob("*.csv"))

    assert ask("length=1") == ask("length=1") == ["evaluations.csv"]
    first = (tmp_path / "evaluations.csv").read_bytes()
    assert ask("length=3") == ask("length=3") == ["evaluations-2.csv", "evaluations.csv"]
    (tmp_path / "evaluations.tex").write_text("mine")
    assert "evaluations-3.csv" in ask("length=1")
    assert (tmp_path / "evaluations.csv").read_bytes() == first
    assert (tmp_path / "evaluations.tex").read_text() == "mine"


def test_values_that_are_no_numbers_are_drawn_by_name(runs, tmp_path, figures):
    assert evaluate(run_folders(runs)[0], "--vary", "episodic=true,false", "--out", tmp_path) == 0
    assert [label.get_text() for label in figures[0].axes[0].get_xticklabels()] == ["True", "False"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--vary length", "length=5,10,20"),
        ("--vary length=1,,2", "length=5,10,20"),
        ("--vary length=1,1", "twice"),
        ("--vary lenght=1,2", "it takes length"),
        ("--vary length=1,-2", "length is -2"),
        ("--vary length=1 --env-kwargs length=2", "both"),
        ("--episodes 1000000000", "the limit"),
        ("--env Tiger", "no run could be evaluated"),
    ],
)
def test_bad_input_is_refused_with_nothing_written(runs, capsys, words, message):
    assert evaluate(runs, *words.split()) == 2
    assert message in capsys.readouterr().err
    assert not (runs / "evaluations").exists()
