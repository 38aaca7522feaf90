"""One `pomdp-gym train` run in this process, with its return and its CPU seconds.

It uses only the command line, so an earlier version in PYTHONPATH can be measured in the same way.
"""

import contextlib
import io
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from agents.experiments.cli import main


def timed_run(env: str, algo: str, steps: int, seed: int, flags: list[str], episodes: int = 2000) -> dict:
    """The seconds include the checkpoints and the final evaluation."""
    settings = {"algo": algo, "steps": steps, "seed": seed, "episodes": episodes, "evaluations": 1}
    words = [word for name, value in settings.items() for word in (f"--{name}", str(value))]
    with tempfile.TemporaryDirectory() as out:
        began = time.process_time()
        with contextlib.redirect_stdout(said := io.StringIO()), contextlib.redirect_stderr(said):
            status = main(["train", "--env", env, "--out", out, *words, *flags])
        seconds = time.process_time() - began
        if status:
            sys.exit(said.getvalue())
        summary = json.loads(next(Path(out).rglob("summary.json")).read_text())
    returns = {"return": round(summary["return_mean"], 4), "stderr": round(summary["return_stderr"], 4)}
    return {"algo": algo, "steps": steps, "seed": seed, **returns, "cpu_seconds": round(seconds, 1)}


class Task(NamedTuple):
    env: str
    steps: int
    episodes: int = 1000
    keywords: str = ""

    def run(self, algo: str, seed: int, flags: list[str]) -> dict:
        words = ["--env-kwargs", *self.keywords.split(), *flags] if self.keywords else flags
        return timed_run(self.env, algo, self.steps, seed, words, self.episodes)


def warm_up(algo: str, flags: list[str]) -> None:
    """Keep imports and compilation out of the first run's time."""
    timed_run("Tiger", algo, 2000, 0, flags)
