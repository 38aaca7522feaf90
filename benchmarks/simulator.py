"""Steps a second of Hallway, as a ratio to FrozenLake-v1 in the same run. Resets are included."""

import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from rows import header, row

from agents.core.vec_env import make_vec_env

HALLWAY, LAKE = "POMDP/Hallway-v0", "FrozenLake-v1"
REPEATS = 7

Trial = tuple[Callable[[], None], int]  # something to time, and the env steps it takes


def single(env_id: str, steps: int = 30_000) -> Trial:
    env = gym.make(env_id)
    env.reset(seed=0)
    actions = np.random.default_rng(0).integers(4, size=steps).tolist()

    def run() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return run, steps


def batch(envs: Any, steps: int) -> Trial:
    envs.reset()
    actions = list(np.random.default_rng(0).integers(4, size=(steps, envs.num_envs)))

    def run() -> None:
        for each in actions:
            envs.step(each)

    return run, steps * envs.num_envs


def compare(title: str, peer: Trial, ours: dict[str, Trial]) -> None:
    """The trials take turns, so that a change in the machine's load falls on all of them."""
    trials = {LAKE: peer, **ours}
    rates: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(1 + REPEATS):
        for name, (run, steps) in trials.items():
            began = time.process_time()
            run()
            rates[name].append(steps / (time.process_time() - began))
    medians = {name: np.median(measured[1:]) for name, measured in rates.items()}  # the first compiles
    for name in ours:
        row(f"{title}: {name}", medians[name], "steps/s", LAKE, medians[LAKE])


if __name__ == "__main__":
    header()
    views = ("observation", "belief", "window")
    compare("gym.make", single(LAKE), {"Hallway": single(HALLWAY)})
    compare(
        "gym.make_vec, 1,024 envs",
        batch(gym.make_vec(LAKE, 1024, vectorization_mode="sync"), 20),
        {f"Hallway, {view}": batch(gym.make_vec(HALLWAY, 1024, observe=view), 204) for view in views},
    )
    compare(
        "SB3 VecEnv, 16 envs",
        batch(make_vec_env(LAKE, 16), 300),
        {f"Hallway, {view}": batch(make_vec_env(HALLWAY, 16, observe=view), 2000) for view in views},
    )
