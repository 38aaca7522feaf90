"""The learning suite: one algorithm, with its defaults, on 23 public models in the folder POMDP_FILES.

It prints a CSV row for each run, and then the means on stderr. Other flags go to `pomdp-gym train`.
A score is 0 at the return of the blind baseline and 1 at the planner's, in episodes of 100 steps.
"""

import argparse
import os
import statistics
import sys
from pathlib import Path

from rows import print_row
from timed_runs import Task, warm_up

# The discount, the blind baseline's exact return, and the sampled return of the planner's policy.
MODELS = {
    "tiger_95": (0.95, -19.882, 19.074),
    "paint_95": (0.95, 0, 3.2915),
    "stand_tiger_95": (0.95, 0, 49.842),
    "network_95": (0.95, -5.4923, 289.84),
    "parr95_95": (0.95, 6.2883, 7.1584),
    "shuttle_95": (0.95, 0, 32.681),
    "4x3_95": (0.95, -0.5864, 1.8758),
    "cheese_95": (0.95, 0.2483, 3.4674),
    "4x4_95": (0.95, 0.4282, 3.7146),
    "loadunload": (0.95, 1.1916, 4.5309),
    "milos_aaai97": (0.9, 21.18, 50.367),
    "4x5x2_95": (0.95, 0.3236, 2.0698),
    "bulkhead_a": (0.95, -178.93, 2167.3),
    "query_s3": (0.99, 260.71, 346.11),
    "learning_c3": (0.95, 1.3546, 1.8986),
    "floatreset": (0.99, 11.247, 15.775),
    "saci_s100_a10_z31": (0.95, -5.0466, 16.203),
    "iff": (0.95, -3.8079, 6.5812),
    "mit": (0.99, 0, 0.8715),
    "cit": (0.99, 0, 0.8339),
    "rock_sample_5_4_v2": (0.95, 0, 32.579),
    "tag_avoid": (0.95, -19.882, -6.0375),
    "arrowtrail_v0": (0.99, -47.548, -0.7272),
}
# Never tune on these: they show whether defaults carry over.
UNTUNED = {"paint_95", "shuttle_95", "4x4_95", "saci_s100_a10_z31", "bulkhead_a", "iff", "learning_c3", "cit"}


def public(name: str, steps: int, episodes: int = 1000) -> tuple[Task, float, float]:
    """With the returns of the blind baseline and of the planner."""
    discount, blind, planner = MODELS[name]
    path = Path(os.environ["POMDP_FILES"], f"{name}.pomdp")
    return Task(str(path), steps, episodes, f"discount={discount}"), blind, planner


def summarize(label: str, rows: list[dict]) -> None:
    if rows:
        score = statistics.mean(min(max(row["score"], 0), 1) for row in rows)
        seconds = statistics.median(row["cpu_seconds"] for row in rows)
        print(
            f"{label}: {len(rows)} runs, mean score {score:.3f}, median {seconds:.1f} CPU s", file=sys.stderr
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--algo", default="latent")
    parser.add_argument("--steps", type=int, default=250_000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[303, 304, 305])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS), metavar="NAME")
    options, flags = parser.parse_known_args()
    if "POMDP_FILES" not in os.environ:
        sys.exit("set POMDP_FILES to the folder of the public .pomdp files")
    tasks = {name: public(name, options.steps, 2000) for name in options.models}
    if missing := [task.env for task, *_ in tasks.values() if not Path(task.env).is_file()]:
        sys.exit(f"missing: {', '.join(missing)}")
    warm_up(options.algo, flags)
    rows = []
    for seed in options.seeds:
        for name, (task, blind, planner) in tasks.items():
            run = task.run(options.algo, seed, flags)
            score = round((run["return"] - blind) / (planner - blind), 4)
            rows.append({"model": name, "untuned": name in UNTUNED, **run, "score": score})
            print_row(rows[-1], header=len(rows) == 1)
    summarize("all, each score held to [0, 1]", rows)
    summarize("untuned models", [row for row in rows if row["untuned"]])
