"""`RunRecorder` and `train`, the two ways in from Python."""

import runpy
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from agents.experiments import RunRecorder, load_run, train
from agents.experiments.cli import main
from tests.agents.experiments.helpers import ROOT, contents, run_folders, summary

pytestmark = pytest.mark.usefixtures("no_plots")
QUICK = {"algo": "pasql", "steps": 60, "episodes": 2, "evaluations": 0}


class Listener:
    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return np.zeros(len(observation), int), None


def recorder(out, **changes):
    return RunRecorder(out, **{"env": "Tiger", "algo": "mine", "settings": {"lr": np.float32(1)}} | changes)


def test_the_example_s_own_loop_gets_into_a_report(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    example = runpy.run_path(str(ROOT / "examples" / "own_loop.py"))
    for seed in (0, 1):
        example["train"](tmp_path, seed, steps=5000)
    assert main(["report", str(tmp_path)]) == 0
    runs = pd.read_csv(tmp_path / "report" / "runs.csv")
    assert (list(runs.method), list(runs.status)) == (["q-learning"] * 2, ["finished"] * 2)
    assert (runs.return_mean > runs.blind_return).all()
    assert len(pd.read_csv(tmp_path / "report" / "curves.csv")) == 2 * 10


def test_the_last_evaluation_is_the_result_and_is_never_overwritten(tmp_path):
    with recorder(tmp_path) as run:
        run.log({"train/loss": np.float32(0.5)}, 10)
        run.evaluate(Listener(), 20, episodes=2)
        run.evaluate(Listener(), 20)
        with pytest.raises(FileExistsError, match="another process"), recorder(tmp_path):
            pass
    result = summary(run.folder)
    assert (result["steps"], result["episodes"]) == (20, 1000)
    assert result["return_mean"] == pytest.approx(-(1 - 0.95**100) / 0.05)
    assert list(pd.read_csv(run.folder / "progress.csv").steps) == [10, 20]
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="finished"), recorder(tmp_path):
        pass
    assert contents(tmp_path) == before
    assert recorder(tmp_path).finished and not recorder(tmp_path, settings={"lr": 2}).finished
    with pytest.raises(ValueError, match="holds no agent"):
        load_run(run.folder)


def swallow_a_nan(run):
    with pytest.raises(FloatingPointError):
        run.log({"loss": np.nan}, 2)


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (lambda run: 1 / 0, ZeroDivisionError),
        (lambda run: sys.exit(0), SystemExit),
        (lambda run: run.log({}, 0), ValueError),
        (swallow_a_nan, FloatingPointError),
    ],
)
def test_a_fault_leaves_a_failed_run_that_can_be_repeated(fault, kind, tmp_path):
    with pytest.raises(kind), recorder(tmp_path) as run:
        run.evaluate(Listener(), 1)
        fault(run)
    assert (run.finished, (run.folder / "error.txt").exists()) == (False, True)
    with recorder(tmp_path) as run:
        run.evaluate(Listener(), 1)
    assert (summary(run.folder)["continued"], (run.folder / "error.txt").exists()) == (
        "from the start",
        False,
    )


def test_a_run_without_an_evaluation_is_not_finished(tmp_path):
    with pytest.raises(ValueError, match="no result"), recorder(tmp_path) as run:
        run.log({"loss": 1}, 1)
    assert not run.finished


def test_train_gives_the_command_s_runs_as_rows_from_any_thread(tmp_path):
    with ThreadPoolExecutor() as tuner:
        rows = tuner.submit(train, env="Tiger", n_seeds=2, period=np.int64(2), out=tmp_path, **QUICK).result()
    assert list(rows.folder) == run_folders(tmp_path)
    assert list(rows.return_mean) == [summary(folder)["return_mean"] for folder in rows.folder]
    assert rows[["env", "seed", "period"]].values.tolist() == [["Tiger", 0, 2], ["Tiger", 1, 2]]
    before = contents(tmp_path)
    flags = "--env Tiger --n-seeds 2 --period 2 --algo pasql --steps 60 --episodes 2 --evaluations 0"
    assert main(["train", *flags.split(), "--out", str(tmp_path)]) == 0
    assert contents(tmp_path) == before


def test_train_takes_a_function_and_classes(lab, tmp_path):
    import lab as module

    wrappers = {module.Bonus: {"amount": 7}}
    rows = train(env=module.short_lake, env_kwargs={"steps": 1}, wrappers=wrappers, out=tmp_path, **QUICK)
    assert rows[["env", "return_mean"]].values.tolist() == [["short_lake", 7]]
    assert load_run(rows.folder[0], allow_import=["lab"])[0].num_timesteps == 60
    with pytest.raises(ValueError, match="cannot be imported by name"):
        train(env=lambda: module.short_lake(), out=tmp_path)
    with pytest.raises(ValueError, match="did you mean n_seeds"):
        train(env="Tiger", n_seed=2, out=tmp_path)


def test_train_warns_of_a_failed_run_and_gives_it_no_number(lab, tmp_path):
    with pytest.warns(UserWarning, match="worn out"):
        rows = train(env="lab:E-v0", env_kwargs={"fault": "late"}, out=tmp_path, **QUICK)
    assert (rows.status[0], np.isnan(rows.return_mean[0]), "worn out" in rows.error[0]) == (
        "failed",
        True,
        True,
    )
