"""The default deep agent on POPGym's Easy tasks and on our domains, with a CSV row for each run.

That is replay-q, or replay-ppo where the actions are continuous. Other flags go to `pomdp-gym train`.
"""

import argparse
from typing import NamedTuple

from rows import print_row
from timed_runs import timed_run, warm_up


class Task(NamedTuple):
    env: str
    steps: int
    n_seeds: int = 1
    episodes: int = 200
    keywords: str = ""
    algo: str = "replay-q"


def popgym(name: str, steps: int, n_seeds: int = 1) -> tuple[str, Task]:
    algo = "replay-ppo" if name.endswith("Pendulum") else "replay-q"
    return name, Task(f"popgym:popgym-{name}Easy-v0", steps, n_seeds, algo=algo)


TASKS = dict(
    [
        popgym("Battleship", 200_000, 3),
        popgym("Concentration", 100_000, 3),
        popgym("CountRecall", 600_000),
        popgym("MineSweeper", 600_000),
        popgym("MultiarmedBandit", 200_000),
        popgym("Autoencode", 600_000),
        popgym("HigherLower", 100_000),
        popgym("RepeatFirst", 100_000),
        popgym("RepeatPrevious", 100_000),
        popgym("PositionOnlyCartPole", 200_000),
        popgym("NoisyPositionOnlyCartPole", 400_000),
        popgym("PositionOnlyPendulum", 1_000_000),
    ]
) | {
    "our Battleship": Task("Battleship", 400_000, 1, 1000),
    "RockSample(7, 8)": Task("RockSample", 300_000, 1, 1000),
    "HeavenHell": Task("HeavenHell", 500_000, 2, 1000, "size=3"),
    "TMaze": Task("TMaze", 200_000, 3, 2000, "length=10 discount=0.99"),
    "Shopping": Task("Shopping", 150_000, 3, 4000),
    "Hallway": Task("Hallway", 1_000_000, 1, 4000),
}
FIRST_SEED = 300

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS), metavar="NAME")
    parser.add_argument("--algo", help="in place of each task's own")
    parser.add_argument("--steps", type=int, help="likewise")
    parser.add_argument("--seeds", type=int, nargs="+", help="likewise")
    options, flags = parser.parse_known_args()
    warm_up(options.algo or "replay-q", flags)
    first = True
    for name in options.tasks:
        task = TASKS[name]
        words = ["--env-kwargs", *task.keywords.split(), *flags] if task.keywords else flags
        algo, steps = options.algo or task.algo, options.steps or task.steps
        for seed in options.seeds or range(FIRST_SEED, FIRST_SEED + task.n_seeds):
            print_row({"task": name, **timed_run(task.env, algo, steps, seed, words, task.episodes)}, first)
            first = False
