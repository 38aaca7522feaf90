"""CPU seconds for 8,000 steps on other projects' envs: recurrent-ppo, RecurrentPPO, and the envs alone.

The tasks are those of results/sweeps/other_envs.toml. Both agents have 8 envs, 2 epochs and batches of 200.
"""

import time
import tomllib
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from rows import header, row
from sb3_contrib import RecurrentPPO

from agents import PredictivePPO
from agents.core.vec_env import make_vec_env

SWEEP = tomllib.loads((Path(__file__).parents[1] / "results/sweeps/other_envs.toml").read_text("utf-8"))
STEPS, N_ENVS = 8000, 8


def seconds(work: Callable[[int], object]) -> float:
    work(800)  # compiles
    began = time.process_time()
    work(STEPS)
    return time.process_time() - began


def random_play(env_id: str) -> Callable[[int], object]:
    env = make_vec_env(env_id, N_ENVS, seed=0)
    env.reset()
    actions = np.reshape(
        [env.action_space.sample() for _ in range(STEPS)], (-1, N_ENVS, *env.action_space.shape)
    )
    return lambda steps: [env.step(each) for each in actions[: steps // N_ENVS]]


def stock(env_id: str) -> Callable[[int], object]:
    env = make_vec_env(env_id, N_ENVS, seed=0, observe="window", window_size=1, one_hot=True)
    policy = "MlpLstmPolicy" if env.observation_space.shape else "MultiInputLstmPolicy"
    settings = SWEEP["algo_kwargs"] | {"learning_rate": 0.005}
    return RecurrentPPO(policy, env, seed=0, device="cpu", **settings).learn


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "the observation's")
    header()
    for env_id in SWEEP["env"]:
        name = env_id.rpartition(":")[2].removeprefix("popgym-").removesuffix("-v0")
        matched = {"n_envs": N_ENVS, "n_epochs": 2, "batch_size": 200, "seed": 0, "device": "cpu"}
        ours = seconds(PredictivePPO("MlpLstmPolicy", env_id, targets=None, **matched).learn)
        row(f"{name}, recurrent-ppo", ours, "s", "RecurrentPPO", seconds(stock(env_id)))
        row(f"{name}, the env alone", seconds(random_play(env_id)), "s", "recurrent-ppo", ours)
