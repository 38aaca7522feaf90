"""Each part of the deep agents switched off in turn, with a CSV row for each run. It needs POMDP_FILES.

A score is 0 at a task's floor, the blind baseline's return, and 1 at its ceiling. That is the planner's
return or, on POPGym, a scripted player's.
"""

import argparse
import os
from itertools import product
from pathlib import Path
from typing import NamedTuple

from rows import print_row
from suite import MODELS
from timed_runs import timed_run


class Task(NamedTuple):
    env: str
    steps: int
    floor: float
    ceiling: float
    keywords: tuple[str, ...] = ()
    episodes: int = 1000


def public(name: str, steps: int) -> Task:
    discount, blind, planner = MODELS[name]
    path = Path(os.environ["POMDP_FILES"], f"{name}.pomdp")
    return Task(str(path), steps, blind, planner, (f"discount={discount}",))


TASKS = {
    "Hallway2": Task("Hallway2", 150_000, 0.0275, 0.470),
    "TMaze": Task("TMaze", 150_000, 0, 3.55, ("length=10", "discount=0.99")),
    "iff": public("iff", 150_000),
    "HeavenHell": Task("HeavenHell", 500_000, 0, 3.695, ("size=3",)),
    "Battleship": Task("popgym:popgym-BattleshipEasy-v0", 100_000, -0.5, 0.46, episodes=100),
}
A2C_PARTS = {
    "nothing": "",
    "held actions": "--longest-repeat 1",
    "standardized i-states": "--no-standardize-i-states",
    "centering": "--centering-rate 0",
    "strong initialization": "--no-strong-init",
    "memory spans": "--memory-init 0",
    "annealing": "--no-anneal",
}
# The algorithm, the part that is off, the flags that do so, and the task.
TRIALS = [
    *(("replay-a2c", *part, task) for part in A2C_PARTS.items() for task in ("Hallway2", "TMaze", "iff")),
    ("replay-q", "nothing", "", "Battleship"),
    ("replay-q", "counts", "--no-counts", "Battleship"),
    ("replay-q", "nothing", "", "HeavenHell"),
    ("replay-q", "novelty", "--novelty-coef 0", "HeavenHell"),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="+", default=range(len(TRIALS)), help="places in TRIALS")
    parser.add_argument("--seeds", type=int, nargs="+", default=[300, 301, 302])
    options = parser.parse_args()
    for index, (place, seed) in enumerate(product(options.trials, options.seeds)):
        algo, part, flags, name = TRIALS[place]
        task = TASKS[name]
        words = [*flags.split(), "--env-kwargs", *task.keywords]
        run = timed_run(task.env, algo, task.steps, seed, words, task.episodes)
        score = round((run["return"] - task.floor) / (task.ceiling - task.floor), 3)
        print_row({"without": part, "task": name, **run, "score": score}, header=not index)
