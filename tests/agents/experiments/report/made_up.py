"""Run folders with made-up returns, and ways to read a report of them."""

import csv
import re

from agents.experiments.cli import main
from agents.experiments.storage import write_json
from agents.experiments.sweeps.plan import plan


def write_runs(out, returns, summary=(), **flags):
    """Folders of runs whose return rises from 0 at step 0 to the given one. None: unfinished."""
    runs, _ = plan(
        {"env": ["Shopping"], "algo": ["replay-a2c"], "steps": 100, "n_seeds": len(returns), **flags}
    )
    folders = [out / run.config.folder for run in runs]
    for run, folder, value in zip(runs, folders, returns, strict=True):
        run.config.create(folder, run.model_path)
        if value is not None:
            steps = run.config.protocol["steps"]
            log = f"steps,eval/return_mean,train/loss\n0,0,\n50,,7\n{steps},{value},3\n"
            (folder / "progress.csv").write_text(log)
            measures = {"return_mean": value, "return_stderr": 0.1, "undiscounted_return_mean": 2 * value}
            how = {"steps": steps, "seconds": 3, "horizon": 50, "discount": 0.95}
            write_json(folder / "summary.json", {**how, **measures, **dict(summary)})
    return folders


def report(*words):
    return main(["report", *map(str, words)])


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def table(out, name="table.csv"):
    return {(row.get("env"), row["method"]): row for row in rows(out / name)}


def unpadded(markdown):
    return re.sub(" +", " ", markdown)
