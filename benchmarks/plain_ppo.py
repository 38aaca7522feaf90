"""recurrent-ppo after 100,000 steps, with its critic on the policy's memory and on one of its own."""

import argparse
from itertools import product

from rows import print_row
from timed_runs import timed_run, warm_up

# The seeds of RecurrentPPO's sweeps, and the episodes.
ENVS = {
    "Hallway": (range(400, 405), 2000),
    "Hallway2": (range(400, 405), 2000),
    "extra_envs:Machine-v0": (range(300, 303), 200),
    "popgym:popgym-RepeatPreviousEasy-v0": (range(300, 303), 200),
}

if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    warm_up("recurrent-ppo", [])
    runs = [(env, *rest) for env, (seeds, _) in ENVS.items() for rest in product(("shared", "own"), seeds)]
    for index, (env, memory, seed) in enumerate(runs):
        run = timed_run(env, "recurrent-ppo", 100_000, seed, ["--critic-memory", memory], ENVS[env][1])
        print_row({"env": env.rpartition(":")[2], "critic_memory": memory, **run}, header=not index)
