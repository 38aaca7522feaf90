"""Time and peak memory of reading .pomdp files and of RockSample(7, 8), each case in a fresh process.

Set POMDP_FILES to a folder with shopping_6_v1.pomdp and tag_avoid.pomdp to include those two.
The peer of the reader is the least that any reader does: split the same file into words.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
from rows import header, row

from pomdp_gym import load_pomdp
from pomdp_gym.wrappers import BeliefObservation


def split(path: Path) -> None:
    path.read_text(encoding="utf-8").replace(":", " : ").split()


def rock_sample(steps: int) -> None:
    env = BeliefObservation(gym.make("POMDP/RockSample-v0"))
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(steps):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()


def write_ring(path: Path, n_states: int) -> Path:
    """A ring of states, typed as generated files are: wildcards first, then an entry a line."""
    lines = [f"states: {n_states}", "actions: 2", "observations: 10", "T: * : * : * 0", "R: * : * : * : * -1"]
    for s in range(n_states):
        lines += [f"T: * : {s} : {s} 0.2", f"O: * : {s} : {s % 10} 1", f"R: 1 : {s} : * : * {s % 7}"]
        lines += [f"T: {action} : {s} : {(s + step) % n_states} 0.8" for action, step in enumerate((1, -1))]
    path.write_text("\n".join(lines))
    return path


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def timed(job: Callable, argument: Any) -> tuple[float, float, float]:
    before, began = peak_megabytes(), time.process_time()
    job(argument)
    return time.process_time() - began, peak_megabytes(), peak_megabytes() - before


def measure(label: str, job: Callable, argument: Any) -> tuple[float, float]:
    # A spawned process would inherit this one's peak.
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        seconds, peak, added = pool.apply(timed, (job, argument))
    peer = ("splitting it into words", timed(split, argument)[0]) if job is load_pomdp else ()
    row(f"{label}, time", seconds, "s", *peer)
    row(f"{label}, memory", peak, "MB", "the imports alone", peak - added)
    return seconds, added


def main() -> None:
    header()
    if "POMDP_FILES" in os.environ:
        for name in ("shopping_6_v1", "tag_avoid"):
            measure(name, load_pomdp, Path(os.environ["POMDP_FILES"]) / f"{name}.pomdp")
    measure("RockSample(7, 8), 1,000 beliefs", rock_sample, 1000)
    with tempfile.TemporaryDirectory() as folder:
        small, large = (
            measure(f"ring of {n:,} states", load_pomdp, write_ring(Path(folder) / f"{n}.pomdp", n))
            for n in (5_000, 50_000)
        )
    row("ten times the file, time", large[0], "s", "the smaller ring", small[0])
    row("ten times the file, added memory", large[1], "MB", "the smaller ring", small[1])


if __name__ == "__main__":
    main()
