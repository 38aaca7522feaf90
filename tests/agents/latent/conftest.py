from unittest.mock import patch

import gymnasium as gym
import numpy as np
import pytest

from agents.latent import Episodes
from agents.latent.advice import bootstrap, recommending


@pytest.fixture(scope="module")
def few_models():
    """Quicker intervals, which are rougher."""
    with patch.object(recommending, "N_MODELS", 4), patch.object(bootstrap, "EM_BUDGET", 60_000):
        yield


@pytest.fixture(scope="session")
def random_play():
    """Episodes of uniformly random actions in one of our envs."""

    def play(name, steps, seed=0, **kwargs):
        env, rng = gym.make(f"POMDP/{name}-v0", **kwargs), np.random.default_rng([seed, 1])
        env.reset(seed=seed)
        rows, episodes = [], []
        while len(rows) < steps:
            first, begin, terminated, truncated = env.reset()[0], len(rows), False, False
            while not (terminated or truncated):
                action = int(rng.integers(env.action_space.n))
                observation, reward, terminated, truncated, _ = env.step(action)
                rows.append((action, observation, reward))
            shown = -1 if env.unwrapped.model.initial_observation is None else first
            episodes.append((len(rows) - begin, terminated, shown))
        model = env.unwrapped.model
        columns = *zip(*rows, strict=True), *zip(*episodes, strict=True)
        return Episodes(*columns, model.action_names, model.observation_names)

    return play
