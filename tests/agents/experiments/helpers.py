"""Tiny runs, and ways to watch them."""

import csv
import json
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from agents.experiments.cli import main
from agents.predictive.settings import ALGORITHMS as DEEP_ALGORITHMS

ROOT = Path(__file__).parents[3]
FIRST_ALGORITHMS = (*DEEP_ALGORITHMS, "pasql")
MEASURED = "--evaluations 1 --evaluation-episodes 2 --episodes 20"
# Rollouts of 5 steps in episodes of 7, so that nearly every checkpoint falls in mid-episode.
TIGER = f"--env Tiger --env-kwargs max_episode_steps=7 {MEASURED}"
DEEP = "--hidden-size 4 --n-envs 2 --n-steps 5 --replay-batch-size 14 --learning-rate 0.03"
TINY = f"{TIGER} {DEEP} --steps 60"
SWEEP = f"{TIGER} {DEEP} --steps 200 --n-seeds 3"


def train(flags, out, *words):
    return main(["train", *flags.split(), *map(str, words), "--out", str(out)])


def run_folders(out):
    return sorted(path.parent for path in Path(out).rglob("config.json"))


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def numbers(out):
    """Everything that each run computed: its summary, its log and its weights, without the clock."""
    found = {}
    for folder in run_folders(out):
        with (folder / "progress.csv").open() as file:
            log = [row | {"seconds": None} for row in csv.DictReader(file)]
        with zipfile.ZipFile(min(folder.glob("agent.*"))) as archive:
            weights = {
                n: archive.read(n) for n in archive.namelist() if n == "policy.pth" or n.endswith(".npy")
            }
        assert weights
        found[folder.relative_to(out)] = (
            summary(folder) | {"seconds": None, "resumed_at": None, "continued": None},
            log,
            weights,
        )
    return found


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


@contextmanager
def process(*words):
    """A Python process in a group of its own, which does not outlive the test."""
    command = [sys.executable, *map(str, words)]
    with psutil.Popen(command, cwd=ROOT, start_new_session=True, stderr=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [*child.children(recursive=True), child]:
                    member.kill()


def train_process(flags, out):
    return process("train.py", *flags.split(), "--out", out)
