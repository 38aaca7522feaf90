"""Reports on 600 runs (3 envs, 4 methods, 50 seeds), beside pandas merely reading their progress.csv.

The run folders hold made-up curves of the real size. The first report plans for real, and the second finds
the planner's returns kept. Times are CPU seconds, and a report's include starting Python.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from rows import header, row

from agents.experiments.storage import write_json
from agents.experiments.sweeps.plan import plan

RANGES = {"Hallway": (0.04, 0.9), "Hallway2": (0.03, 0.42), "Shopping": (-24, 39)}
ALGOS = ["belief-a2c", "recurrent-a2c", "replay-a2c", "reference-a2c"]
REPEATS = 3


def write_runs(out: Path) -> None:
    rng, steps = np.random.default_rng(0), np.arange(101) * 10_000
    for run in plan({"env": list(RANGES), "algo": ALGOS, "n_seeds": 50})[0]:
        config, folder = run.config, out / run.config.folder
        config.create(folder, None)
        low, high = RANGES[config.env_name]
        pace = rng.uniform(0.5, 1.5) * 2e5 * (1 + ALGOS.index(config.algo))
        curve = low + (high - low) * (1 - np.exp(-steps / pace) + rng.normal(0, 0.02, len(steps)))
        log = {"steps": steps, "eval/return_mean": np.where(steps % 100_000 == 0, curve, np.nan)}
        log |= {f"train/metric_{i}": rng.random(len(steps)) for i in range(16)}
        pd.DataFrame(log).to_csv(folder / "progress.csv", index=False)
        returns = {"return_mean": curve[-1], "return_stderr": 0.01, "undiscounted_return_mean": curve[-1]}
        write_json(folder / "summary.json", {"steps": 1_000_000, "seconds": 60, "horizon": 50, **returns})


def report_seconds(folder: Path, cache: Path) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, command = used(), [sys.executable, "-m", "agents.experiments", "report", str(folder)]
    subprocess.run(command, env=os.environ | {"XDG_CACHE_HOME": str(cache)}, capture_output=True, check=True)
    return used() - start


def pandas_seconds(folder: Path) -> float:
    start = time.process_time()
    for path in folder.rglob("progress.csv"):
        pd.read_csv(path)
    return time.process_time() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_runs(out := Path(scratch, "runs"))
        cache = Path(scratch, "cache")
        first = report_seconds(out, cache)
        rounds = [
            (pandas_seconds(out), report_seconds(out, cache), report_seconds(out / "report", cache))
            for _ in range(REPEATS)
        ]
        peer, second, redrawn = np.median(rounds, axis=0)
        header()
        for name, seconds in (
            ("first report", first),
            ("second report", second),
            ("report from its CSV files", redrawn),
        ):
            row(f"{name}, 600 runs", seconds, "s", "pandas reading their logs", peer)
