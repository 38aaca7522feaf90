"""The latent agent, or another --algo, on the built-in domains. It prints a CSV row for each run."""

import argparse

from rows import print_row
from timed_runs import timed_run, warm_up

# The env, its keywords, the steps and the number of seeds.
DOMAINS = {
    "Shopping": ("Shopping", [], 30_000, 50),
    "Hallway": ("Hallway", [], 250_000, 5),
    "Hallway2": ("Hallway2", [], 1_000_000, 5),
    "HeavenHell-3": ("HeavenHell", ["size=3"], 500_000, 5),
    "TMaze-10": ("TMaze", ["length=10"], 500_000, 5),
    "Shopping-4x4": ("Shopping", ["width=4", "height=4"], 500_000, 5),
}
FIRST_SEED = 300

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algo", default="latent")
    parser.add_argument("--domains", nargs="+", choices=DOMAINS, default=list(DOMAINS))
    parser.add_argument("--steps", type=int, help="in place of each domain's own")
    parser.add_argument("--seeds", type=int, nargs="+", help="in place of each domain's own")
    options = parser.parse_args()
    warm_up(options.algo, [])
    first = True
    for name in options.domains:
        env, keywords, steps, n_seeds = DOMAINS[name]
        flags = ["--env-kwargs", *keywords] if keywords else []
        for seed in options.seeds or range(FIRST_SEED, FIRST_SEED + n_seeds):
            run = timed_run(env, options.algo, options.steps or steps, seed, flags)
            print_row({"domain": name, **run}, header=first)
            first = False
