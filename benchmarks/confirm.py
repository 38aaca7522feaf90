"""Runs some seeds of the sweeps' tables again, and prints each return beside the table's seeds.

It is far cheaper than the sweeps, and shows whether a table still describes the code.
"""

import argparse
from pathlib import Path

import pandas as pd
from rows import print_row
from timed_runs import timed_run

RESULTS = Path(__file__).parents[1] / "results"
PAPER = "--preset paper"
RUNS = [  # the sweep, the env, the algorithm and the sweep's flags
    *(("poster", "Hallway", algo, "") for algo in ("replay-a2c", "replay-ppo", "recurrent-ppo")),
    *(("poster", "Hallway", algo, "") for algo in ("recurrent-a2c", "belief-a2c")),
    *(("poster", "Hallway2", algo, "") for algo in ("replay-ppo", "window-a2c")),
    *(("reliability", "Shopping", algo, "") for algo in ("replay-a2c", "replay-ppo")),
    *(("reliability", "Shopping", algo, "") for algo in ("recurrent-a2c", "recurrent-ppo")),
    *(("paper", "Hallway", algo, PAPER) for algo in ("belief-a2c", "recurrent-a2c", "replay-a2c")),
    ("paper_tuned", "Shopping", "reference-a2c", f"{PAPER} --ent-coef 0.3 --n-envs 4 --learning-rate 0.003"),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=range(len(RUNS)), help="places in RUNS")
    for count, place in enumerate(parser.parse_args().rows):
        sweep, env, algo, flags = RUNS[place]
        table = pd.read_csv(RESULTS / sweep / "runs.csv")
        seeds = table[(table.env == env) & (table.method.str.split().str[0] == algo)]
        run = timed_run(env, algo, round(seeds.steps.min(), -3), seeds.seed.min(), flags.split(), 4000)
        ends = {"lowest": seeds.return_mean.min().round(4), "highest": seeds.return_mean.max().round(4)}
        print_row({"sweep": sweep, "env": env, **run, **ends}, header=not count)
