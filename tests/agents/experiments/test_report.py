import csv
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from agents import planning
from agents.experiments.cli import main
from agents.experiments.report import figure, results
from agents.experiments.report.intervals import bootstrap_interval, interquartile_mean
from agents.experiments.storage import write_json
from agents.experiments.sweeps.plan import plan
from tests.agents.experiments.make_fixtures import FIXTURES


def write_runs(out, returns, **flags):
    """Folders of runs whose return rises from 0 at step 0 to the given one. None: unfinished."""
    runs, _ = plan({"env": ["Shopping"], "steps": 100, "n_seeds": len(returns), **flags})
    folders = [out / run.config.folder for run in runs]
    for run, folder, value in zip(runs, folders, returns, strict=True):
        run.config.create(folder, run.model_path)
        if value is not None:
            (folder / "progress.csv").write_text(f"steps,eval/return_mean\n0,0\n50,\n100,{value}\n")
            measures = {"return_mean": value, "return_stderr": 0.1, "undiscounted_return_mean": value}
            write_json(folder / "summary.json", {"steps": 100, "seconds": 3, "horizon": 50, **measures})
    return folders


def table(out):
    with (out / "table.csv").open() as file:
        return {(row["env"], row["method"]): row for row in csv.DictReader(file)}


@pytest.fixture
def quick(monkeypatch):
    """No planning and no drawing, which other tests cover."""
    monkeypatch.setattr(
        planning, "reference_returns", lambda model, horizon, iterations: SimpleNamespace(planner=40.0)
    )
    monkeypatch.setattr(figure, "write", lambda *arguments: None)


def test_a_report_has_the_right_figures_and_is_redrawn_from_its_csv_files(tmp_path):
    returns = [-18.0, 30.0, 35.0, 37.0, 38.0, 39.0, 39.0, 40.0]
    write_runs(tmp_path / "runs", returns)
    assert main(["report", str(tmp_path / "runs")]) == 0
    first = tmp_path / "runs" / "report"
    (row,) = table(first).values()
    expected = {
        "seeds": 8,
        "return_mean": 30,
        "return_stderr": np.std(returns, ddof=1) / 8**0.5,
        "iqm": (35 + 37 + 38 + 39) / 4,
        "solved": 5 / 8,  # 0.95 of the way from -24.765 to 39.3 is 36.1
        "seconds": 3,
        "random_return": -24.765,
    }
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, abs=1e-3)
    assert float(row["planner_return"]) == pytest.approx(39.298, abs=0.3)
    assert "| Shopping | replay-a2c | 8 | 100 | 30.000 ± 6.949 | 37.250 [" in (first / "table.md").read_text()

    again = tmp_path / "again"
    again.mkdir()
    for name in ("runs.csv", "curves.csv"):
        shutil.copy(first / name, again)
    assert main(["report", str(again)]) == 0
    for path in first.iterdir():
        assert (again / path.name).read_bytes() == path.read_bytes(), path.name


def test_the_figure_shows_each_seed_the_mean_and_the_references(tmp_path, quick):
    write_runs(tmp_path, [1.0, 2.0, 6.0])
    (axes,) = figure.draw(*results.collect(tmp_path, 1)).axes
    ends = [line.get_ydata()[-1] for line in axes.lines]
    assert ends == pytest.approx([1, 2, 6, 3, 40, -24.765], abs=1e-3)
    (band,) = axes.collections
    assert band.get_paths()[0].vertices[:, 1].max() == 6  # all three draws are the 6 in 1 of 27 resamples


@pytest.mark.parametrize("statistic", [np.mean, interquartile_mean])
def test_intervals_agree_with_scipy(statistic):
    values = np.random.default_rng(1).exponential(size=(3, 50))
    expected = stats.bootstrap(
        (values,), statistic, axis=-1, method="percentile", random_state=2
    ).confidence_interval
    assert bootstrap_interval(values, statistic) == pytest.approx(np.array(expected), abs=0.04)


def test_every_run_that_is_left_out_is_named(tmp_path, quick, capsys):
    folders = write_runs(tmp_path, [1.0, None, None, 5.0, 5.0, 5.0, 5.0])
    (folders[2] / "error.txt").write_text("training diverged\n\nTraceback")
    (folders[3] / "config.json").write_text('{"format": 2}')
    (folders[4] / "summary.json").write_text('{"format": 1}')
    (folders[5] / "progress.csv").unlink()
    (folders[6] / "config.json").unlink()
    shutil.copytree(folders[0], tmp_path / "backup")
    write_runs(tmp_path, [None], env=["Tiger"])
    assert main(["report", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    reasons = [
        "unfinished",
        "failed: training diverged",
        "upgrade",
        "damaged",
        "progress.csv",
        "no config.json",
    ]
    for folder, reason in zip(folders[1:], reasons, strict=True):
        (line,) = [
            line for line in printed.splitlines() if line.startswith(f"- {folder.relative_to(tmp_path)}:")
        ]
        assert reason in line
    assert "- backup: a second copy" in printed
    assert "| Tiger | replay-a2c | 0 of 1 | – |" in printed
    assert table(tmp_path / "report")["Shopping", "replay-a2c"]["return_mean"] == "1"


def test_different_settings_are_never_averaged(tmp_path, quick):
    write_runs(tmp_path, [1.0], gamma=0.5)
    write_runs(tmp_path, [2.0], gamma=0.9)
    write_runs(tmp_path, [3.0], preset="paper")
    write_runs(tmp_path, [4.0], env_kwargs=["width=3"])
    write_runs(tmp_path, [5.0], env=["CartPole-v1"])
    assert main(["report", str(tmp_path)]) == 0
    rows = table(tmp_path / "report")
    assert {key: (row["return_mean"], row["solved"]) for key, row in rows.items()} == {
        ("Shopping", "replay-a2c gamma=0.5"): ("1", "0"),
        ("Shopping", "replay-a2c gamma=0.9"): ("2", "0"),
        ("Shopping", "replay-a2c (paper)"): ("3", "0"),
        ("Shopping width=3", "replay-a2c"): ("4", "0"),
        ("CartPole-v1", "replay-a2c"): ("5", ""),
    }


def test_users_text_stays_text(tmp_path):
    write_runs(tmp_path / "=1+1", [1.0, None], env=["CartPole-v1"], env_kwargs=[r"a=$\no$|<b>"])
    assert main(["report", str(tmp_path)]) == 0
    assert r"| CartPole-v1 a=\$\\no\$\|\<b\> |" in (tmp_path / "report" / "table.md").read_text()
    assert ",'=1+1/CartPole-v1" in (tmp_path / "report" / "runs.csv").read_text()


def test_real_runs_of_every_kind_are_reported(tmp_path, quick):
    for folder in FIXTURES.glob("*/finished"):
        assert main(["report", str(folder), "--out", str(tmp_path)]) == 0
        assert len(table(tmp_path)) == len(list(folder.rglob("summary.json")))


def test_a_folder_without_a_finished_run_is_refused(tmp_path, capsys):
    write_runs(tmp_path, [None])
    assert main(["report", str(tmp_path)]) == 2
    assert "holds no finished run" in capsys.readouterr().err
    assert not (tmp_path / "report").exists()


def test_an_ablations_labels_name_only_what_was_switched_off(tmp_path, quick):
    for off in ({}, {"planning_coef": 0}, {"random_share": 0}, {"curiosity_coef": 0}):
        write_runs(tmp_path, [1.0], **off)
    assert main(["report", str(tmp_path)]) == 0
    ends = ["", " planning_coef=0.0", " random_share=0.0", " curiosity_coef=0.0"]
    assert {method for _, method in table(tmp_path / "report")} == {"replay-a2c" + end for end in ends}


def test_a_module_that_is_not_installed_is_imported_only_when_named(tmp_path, quick, monkeypatch):
    (tmp_path / "my_tigers.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    write_runs(tmp_path / "runs", [1.0], env=[env := "my_tigers:POMDP/Tiger-v0"])
    monkeypatch.delitem(sys.modules, "my_tigers")
    for flags, planner in (([], ""), (["--env", env], "40")):
        assert main(["report", str(tmp_path / "runs"), *flags]) == 0
        assert table(tmp_path / "runs/report")["Tiger", "replay-a2c"]["planner_return"] == planner
