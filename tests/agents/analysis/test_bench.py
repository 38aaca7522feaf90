import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from agents.analysis import bench
from agents.analysis.benchmark import trial
from agents.analysis.benchmark.exams import EXAMS
from agents.analysis.benchmark.predictor import Cell, Predictor, matched_width
from agents.experiments import write_profile
from agents.experiments.cli import main
from agents.experiments.profile import files
from agents.experiments.profile.standings import Curve
from agents.experiments.profile.tables import tables
from agents.memory import CELLS, Memory
from tests.agents.analysis.planted import LatePeeking, RunningSum, Window

QUICK = {"n_seeds": 1, "learning_rates": [0.01], "hidden_size": 32, "progress": False}


@pytest.fixture(autouse=True)
def few_episodes(monkeypatch):
    monkeypatch.setattr(trial, "VALIDATION_EPISODES", 48)
    monkeypatch.setattr(trial, "TEST_EPISODES", 144)


@pytest.fixture
def undrawn(monkeypatch):
    monkeypatch.setattr(files, "write_figure", lambda scores, out: [])


def test_a_window_of_8_steps_holds_7_lags_and_no_more():
    scores = bench(Window, "NBack", updates=120, **QUICK).set_index("level")
    for column in ("score", "long_score"):
        assert (scores[column].loc[:7] > 0.9).all()
        assert (scores[column].loc[8:].abs() < 0.05).all()


def test_a_running_sum_passes_count_and_fails_n_back():
    count = bench(RunningSum, "Count", updates=300, **QUICK)
    assert (count.score[count.trained] > 0.9).all()
    assert count.level[~count.trained].tolist() == [128, 256]
    assert bench(RunningSum, "NBack", updates=60, **QUICK).score.max() < 0.2


def test_a_cell_without_memory_scores_nothing_even_where_the_observation_tells_much():
    scores = bench((Window, {"steps": 1}), ["KeyRecall", "Evidence", "Count"], updates=80, **QUICK)
    assert scores.score.max() < 0.05
    assert scores.score[scores.task == "Evidence"].min() > -0.1


@pytest.mark.parametrize("task", EXAMS)
def test_the_scale_runs_from_the_guess_to_the_exact_posterior(task):
    questions = EXAMS[task].questions(EXAMS[task].levels[1], 64, np.random.default_rng(0))
    assert questions.score(np.log(questions.exact + 1e-300)) == pytest.approx(1)
    assert questions.score(np.log(questions.guess + 1e-300)) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("name", CELLS)
def test_the_parameters_are_matched(name):
    cell, exam = Cell(name, CELLS[name]), EXAMS["KeyRecall"]
    found = sum(map(torch.numel, Predictor(cell, matched_width(cell, exam, 20_000), exam).parameters()))
    assert found == pytest.approx(20_000, rel=0.07)


def test_the_better_step_size_is_chosen_and_a_score_on_its_way_up_is_marked():
    given = QUICK | {"learning_rates": [1e-6, 0.003, 1e30]}
    scores = bench(Window, "NBack", updates=30, **given).set_index("level")
    assert set(scores.learning_rate) == {0.003}
    assert scores.rising.loc[:7].all() and not scores.rising.loc[8:].any()


def test_a_seed_gives_its_numbers_whatever_else_is_run():
    before = torch.random.get_rng_state()
    both = bench([RunningSum, Window], "Shells", updates=3, **QUICK | {"n_seeds": 2})
    alone = bench(Window, "shells", updates=3, seed=1, **QUICK)
    by_seed = [rows.score.tolist() for _, rows in both[both.cell == "Window"].groupby("seed")]
    assert by_seed[0] != by_seed[1] == alone.score.tolist()
    assert torch.equal(before, torch.random.get_rng_state())


class Peeking(RunningSum):
    def unroll(self, xs, state):
        return super().unroll(xs.flip(0), state)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"cell": "lstn"}, "should be one of lstm"),
        ({"cell": ["gru", "gru"]}, "has gru twice"),
        ({"cell": ("lru", {"rank": 2})}, "cannot build the cell lru rank=2"),
        ({"cell": Memory}, "cannot build"),
        ({"cell": Peeking}, "reads the future"),
        ({"tasks": ["NBak"]}, "NBack"),
        ({"tasks": []}, "is empty"),
        ({"learning_rates": [0]}, "above 0"),
        ({"n_seeds": 10**9}, "the limit"),
    ],
)
def test_bad_input_is_refused_before_any_work(given, message, monkeypatch):
    monkeypatch.delattr(trial.Trial, "run")
    with pytest.raises(ValueError, match=message):
        bench(**given)


def made_up(**cells):
    """Each cell's scores on Delay at the levels 2, 4, 8 and 120, with a row for each seed."""
    costs = {
        "learning_rate": 0.01,
        "hidden_size": 4,
        "parameters": 9,
        "state_size": 4,
        "steps_per_second": 1e3,
    }
    return pd.DataFrame(
        {"cell": cell, "task": "Delay", "level": level, "seed": seed, "score": score, "long_score": np.nan}
        | {"trained": level < 100, "rising": 0.5 < score < 0.9, **costs}
        for cell, seeds in cells.items()
        for seed, scores in enumerate(seeds)
        for level, score in zip((2, 4, 8, 120), scores, strict=True)
    )


def test_the_tables_give_the_levels_held_and_only_the_rankings_on_which_all_seeds_agree():
    scores = made_up(
        best=[[1, 1, 1, 1]] * 3,
        gap=[[1, 0, 1, 1]] * 3,
        unsure=[[1, 1, 1, 1], [1, 1, 0.7, 0], [1, 0.8, 0.7, 0]],
        diverged=[[np.nan] * 4] * 3,
    )
    levels, rankings = tables(scores)
    assert [row[1] for row in levels.rows] == ["120↑", "2", "4† (2–120)", "0, NaN"]
    assert [row[1:] for row in rankings.rows] == [["best", "gap"]]
    near, two = Curve.of(made_up(a=[[0.91] * 4] * 3)), Curve.of(made_up(a=[[0] * 4] * 2))
    assert not near.is_clearly_above(Curve.of(made_up(a=[[0.89] * 4] * 3)))
    assert not near.is_clearly_above(two)


def test_a_cells_name_stays_text(tmp_path):
    write_profile(made_up(**{"=$\\x$ a_b|c%": [[1, 1, 0.6, 0]]}), tmp_path)
    assert "'=$" in (tmp_path / "scores.csv").read_text("utf-8")
    assert r"=\$\\x\$ a_b\|c%" in (tmp_path / "table.md").read_text("utf-8")
    assert r"=\$\textbackslash{}x\$ a\_b\textbar{}c\%" in (tmp_path / "table.tex").read_text("utf-8")
    assert (tmp_path / "profile.pdf").exists()


def command(out, *words):
    sizes = ["--tasks", "Shells", "--updates", "2", "--hidden-size", "8", "--n-seeds", "2"]
    return main(["bench", "--out", str(out), *sizes, *words])


def test_the_command_continues_after_a_stop_and_starts_anew_after_an_edit(tmp_path, monkeypatch, undrawn):
    source, run, started = tmp_path / "bench_lab.py", trial.Trial.run, []
    source.write_text(Path(sys.modules[Window.__module__].__file__).read_text("utf-8"), "utf-8")
    monkeypatch.syspath_prepend(tmp_path)

    def stopping(self):
        started.append((self.cell.label, self.seed))
        if len(started) == 2:
            raise KeyboardInterrupt
        return run(self)

    monkeypatch.setattr(trial.Trial, "run", stopping)
    words = "--cell", "bench_lab:Window", "steps=2"
    assert [command(tmp_path / "out", *words) for _ in range(3)] == [130, 0, 0]
    assert started == [("bench_lab:Window steps=2", seed) for seed in (0, 1, 1)]
    resumed = (tmp_path / "out" / "scores.csv").read_text("utf-8")
    assert resumed.startswith("cell,task,level,seed,score,")

    source.write_text(source.read_text("utf-8") + "EDITED = True\n", "utf-8")
    del sys.modules["bench_lab"]
    assert command(tmp_path / "out", *words) == 0
    assert len(started) == 5
    assert (tmp_path / "out" / "scores.csv").read_text("utf-8") == resumed
    del sys.modules["bench_lab"]


def test_the_command_replaces_no_file_that_it_did_not_write(tmp_path, capsys, undrawn):
    (tmp_path / "table.tex").write_text("mine")
    assert command(tmp_path, "--cell", "gru") == 2
    assert "table.tex" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    assert command(tmp_path, "--cell", "gru", "--overwrite") == 0
    (tmp_path / "table.md").write_text("edited")
    assert command(tmp_path, "--cell", "gru") == 2


class Overflowing(LatePeeking):
    """Its outputs are NaN once it has trained."""

    def unroll(self, xs, state):
        return self.linear(xs) + (0 * self.gate if self.gate == 1 else torch.nan), state

    def train(self, mode=True):
        self.gate.data += mode
        return super().train(mode)


@pytest.mark.parametrize(
    ("options", "when"), [({}, "cannot be used"), ({"since": 200}, "256 steps"), ({"gate": 0.0}, "trained")]
)
def test_a_cell_that_reads_the_future_gets_no_score(options, when):
    with pytest.raises(ValueError, match=f"{when}.* reads the future"):
        bench((LatePeeking, options), "NBack", updates=6, **QUICK)


def test_a_cell_that_gives_nan_is_not_shown_as_weak(undrawn, tmp_path):
    with pytest.warns(UserWarning, match="Overflowing gave NaN or infinite outputs on NBack, with seed 0"):
        scores = bench(Overflowing, "NBack", updates=3, **QUICK)
    assert write_profile(scores, tmp_path).count("0, NaN") == 2
