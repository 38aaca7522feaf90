"""A report on 600 runs (3 envs, 4 methods, 50 seeds), beside pandas merely reading their progress.csv.

The run folders hold made-up curves of the real size. The planner's references are computed for real.
"""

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


def report_seconds(folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "agents.experiments", "report", folder], capture_output=True, check=True
    )
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_runs(out := Path(scratch))
        start = time.perf_counter()
        count = len([pd.read_csv(path) for path in out.rglob("progress.csv")])
        peer = time.perf_counter() - start
        header()
        for name, folder in (("report", out), ("report from its CSV files", out / "report")):
            row(f"{name}, {count} runs", report_seconds(folder), "s", "pandas reading their logs", peer)
