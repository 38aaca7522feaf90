"""The speed of recurrent-ppo with linear cells, beside the built-in GRU's, on a T-maze of length 10.

Each has 64 units, 8 envs × 50 steps, and 2 epochs of 2 minibatches. Speed is steps for each CPU
second, on one thread. The cells take turns. It needs the repository's root in PYTHONPATH.
"""

import time

import gymnasium as gym
import torch
from rows import header, row

from agents import PredictivePPO

STEPS, REPEATS = 2000, 25
CELLS = {
    "the GRU": "gru",
    "the LRU": "lru",
    "the example minGRU": "examples.min_gru:MinGRU",
    "the built-in minGRU": "mingru",
}


def seconds(agent):
    began = time.process_time()
    agent.learn(STEPS, log_interval=None, reset_num_timesteps=False)
    return time.process_time() - began


if __name__ == "__main__":
    torch.set_num_threads(1)
    settings = {"targets": None, "seed": 100, "device": "cpu", "n_envs": 8, "n_epochs": 2, "batch_size": 200}
    agents = [
        PredictivePPO("MlpLstmPolicy", gym.make("POMDP/TMaze-v0", length=10), cell=cell, **settings)
        for cell in CELLS.values()
    ]
    _, *rounds = ([*map(seconds, agents)] for _ in range(1 + REPEATS))  # the first compiles
    gru, *others = (STEPS * REPEATS / sum(times) for times in zip(*rounds, strict=True))
    header()
    for name, speed in zip([*CELLS][1:], others, strict=True):
        row(f"recurrent-ppo, {name}", speed, "steps/s", "the GRU", gru)
