"""Each part of the deep agents switched off in turn, with a CSV row for each run. It needs POMDP_FILES.

A score is 0 at the blind baseline's return, and 1 at the planner's. On Battleship and MineSweeper it is 0 at
random play's, and on the latter 1 at a scripted player's.
"""

import argparse

import deep
from rows import print_row
from suite import public
from timed_runs import Task

from agents import PredictiveQ


class WithoutAdvantageLearning(PredictiveQ):
    def _setup_model(self) -> None:
        super()._setup_model()
        self._q_loss.gap_averaging = 0


class WithoutAveraging(PredictiveQ):
    averaging_rate = 1.0


class WithoutTermWeights(PredictiveQ):
    def _weigh_terms(self, head, values) -> None:
        pass


# With the returns of the blind baseline and of the planner.
A2C_TASKS = {
    "Hallway2": (Task("Hallway2", 150_000), 0.0275, 0.470),
    "TMaze": (Task("TMaze", 150_000, keywords="length=10 discount=0.99"), 0, 3.55),
    **{name: public(name, 150_000) for name in ("iff", "stand_tiger_95", "saci_s100_a10_z31", "query_s3")},
}
TASKS = A2C_TASKS | {
    "Hallway": (Task("Hallway", 250_000, 4000), 0.0457, 0.923),
    "HeavenHell": (Task("HeavenHell", 250_000, keywords="size=3"), 0, 3.695),
    "TMaze of 20": (Task("TMaze", 25_000, keywords="length=20 discount=0.99"), 0, 3.207),
    "Battleship": (deep.TASKS["our Battleship"], 6.73, 57.3),
    "MineSweeper": (deep.TASKS["MineSweeper"], -0.23, 0.74),
    "Shopping, 5 × 5": (deep.TASKS["Shopping, 5 × 5"]._replace(steps=750_000), -18.5, 7.81),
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
    *(("replay-a2c", *part, task) for task in A2C_TASKS for part in A2C_PARTS.items()),
    ("replay-q", "nothing", "", "Hallway"),
    ("ablation:WithoutAdvantageLearning", "advantage learning", "", "Hallway"),
    ("ablation:WithoutAveraging", "averaging", "", "Hallway"),
    ("replay-q", "annealing and averaging", "--no-anneal", "Hallway"),
    ("replay-q", "nothing", "", "HeavenHell"),
    ("replay-q", "novelty", "--novelty-coef 0", "HeavenHell"),
    ("replay-q", "nothing", "", "TMaze of 20"),
    ("replay-q", "memory spans", "--memory-init 0", "TMaze of 20"),
    ("replay-q", "nothing", "", "Battleship"),
    ("replay-q", "counts and the shared head", "--no-counts", "Battleship"),
    ("ablation:WithoutTermWeights", "the terms' weights", "", "Battleship"),
    ("replay-q", "nothing", "", "MineSweeper"),
    ("ablation:WithoutAdvantageLearning", "advantage learning", "", "MineSweeper"),
    ("replay-q", "nothing", "", "Shopping, 5 × 5"),
    ("ablation:WithoutAdvantageLearning", "advantage learning", "", "Shopping, 5 × 5"),
]
N_SEEDS = {"TMaze of 20": 20}  # its runs are short, and vary much

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="+", default=range(len(TRIALS)), help="places in TRIALS")
    parser.add_argument("--seeds", type=int, nargs="+", help="in place of each task's own")
    options = parser.parse_args()
    first = True
    for place in options.trials:
        algo, part, flags, name = TRIALS[place]
        task, blind, planner = TASKS[name]
        for seed in options.seeds or range(deep.FIRST_SEED, deep.FIRST_SEED + N_SEEDS.get(name, 3)):
            run = task.run(algo, seed, flags.split())
            score = round((run["return"] - blind) / (planner - blind), 3)
            print_row({"without": part, "task": name, **run, "score": score}, first)
            first = False
