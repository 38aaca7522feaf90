"""Shopping's return after 250,000 steps, when they are asked for in three ways.

It prints a CSV row for each run. The optional arguments name the ways.
"""

import sys

import torch
from stable_baselines3.common.callbacks import StopTrainingOnMaxEpisodes
from timed_runs import print_row

from agents import PredictiveA2C, PredictivePPO, evaluate

SHOPPING, SEEDS = "POMDP/Shopping-v0", range(300, 310)
ALGORITHMS = {"replay-a2c": PredictiveA2C, "replay-ppo": PredictivePPO}
WAYS = {
    "one call": lambda agent: agent.learn(250_000),
    "25 calls": lambda agent: [agent.learn(10_000, reset_num_timesteps=False) for _ in range(25)],
    "stopped by a callback": lambda agent: agent.learn(10**10, StopTrainingOnMaxEpisodes(625)),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    ways = sys.argv[1:] or WAYS
    runs = [(algo, way, seed) for algo in ALGORITHMS for way in ways for seed in SEEDS]
    for algo, way, seed in runs:
        agent = ALGORITHMS[algo]("MlpLstmPolicy", SHOPPING, seed=seed, device="cpu")
        WAYS[way](agent)
        result = {"steps": agent.num_timesteps, "return": round(evaluate(agent, SHOPPING).mean, 3)}
        print_row({"algo": algo, "way": way, "seed": seed, **result}, header=(algo, way, seed) == runs[0])
