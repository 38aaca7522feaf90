"""One deep agent, with its defaults, on tasks with many actions and a fact to remember about each.

It prints a CSV row for each run. Other flags go to `pomdp-gym train`.
"""

import argparse

from rows import print_row
from timed_runs import timed_run, warm_up

POPGYM = "Battleship", "Concentration", "MineSweeper", "MultiarmedBandit", "CountRecall"
ENVS = {name: f"popgym:popgym-{name}Easy-v0" for name in POPGYM}
ENVS |= {"RockSample": "RockSample", "our Battleship": "Battleship"}
STEPS = dict.fromkeys(ENVS, 200_000) | {"CountRecall": 600_000}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--algo", default="replay-q")
    parser.add_argument("--steps", type=int, help="by default, each task's own")
    parser.add_argument("--seeds", type=int, nargs="+", default=[300])
    parser.add_argument("--tasks", nargs="+", choices=ENVS, default=list(ENVS), metavar="NAME")
    options, flags = parser.parse_known_args()
    warm_up(options.algo, flags)
    runs = [(name, seed) for seed in options.seeds for name in options.tasks]
    for index, (name, seed) in enumerate(runs):
        run = timed_run(ENVS[name], options.algo, options.steps or STEPS[name], seed, flags, episodes=200)
        print_row({"task": name, **run}, header=not index)
