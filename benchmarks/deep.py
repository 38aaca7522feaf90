"""The default deep agent on POPGym's Easy tasks and on our domains, with a CSV row for each run.

That is replay-q, or replay-ppo where the actions are continuous. Other flags go to `pomdp-gym train`.
"""

import argparse

from rows import print_row
from timed_runs import Task, warm_up

POPGYM_STEPS = {
    "Battleship": 200_000,
    "Concentration": 100_000,
    "CountRecall": 500_000,
    "MineSweeper": 300_000,
    "MultiarmedBandit": 200_000,
    "Autoencode": 700_000,
    "HigherLower": 150_000,
    "RepeatFirst": 100_000,
    "RepeatPrevious": 100_000,
    "PositionOnlyCartPole": 250_000,
    "NoisyPositionOnlyCartPole": 500_000,
    "PositionOnlyPendulum": 1_000_000,
}
TASKS = {name: Task(f"popgym:popgym-{name}Easy-v0", steps, 200) for name, steps in POPGYM_STEPS.items()}
TASKS["MineSweeper"] = TASKS["MineSweeper"]._replace(episodes=2000)  # they are short, and vary much
TASKS |= {
    "our Battleship": Task("Battleship", 400_000),
    "RockSample(7, 8)": Task("RockSample", 150_000),
    "HeavenHell": Task("HeavenHell", 500_000, keywords="size=3"),
    "TMaze": Task("TMaze", 200_000, 2000, "length=10 discount=0.99"),
    "Shopping": Task("Shopping", 150_000, 4000),
    "Shopping, 5 × 5": Task("Shopping", 1_200_000, keywords="width=5 height=5"),
    "Hallway": Task("Hallway", 400_000, 4000),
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
        task = TASKS[name]._replace(steps=options.steps or TASKS[name].steps)
        algo = options.algo or ("replay-ppo" if name.endswith("Pendulum") else "replay-q")
        for seed in options.seeds or range(FIRST_SEED, FIRST_SEED + (10 if name == "HeavenHell" else 3)):
            print_row({"task": name, **task.run(algo, seed, flags)}, first)
            first = False
