"""What a user might write. The `lab` fixture copies it, so that tests can edit it."""

import signal
import sys

import gymnasium as gym
import numpy as np
from stable_baselines3 import A2C

import pomdp_gym
from agents import Auxiliary, PredictivePPO

REWARDS = [[1, 1]]


class E(gym.Env):
    """Pays 1 at every step. `fault` names what goes wrong."""

    observation_space = action_space = gym.spaces.Discrete(2)
    built = 0

    def __init__(self, fault=None):
        if fault == "init":
            raise RuntimeError("no license")
        self.fault = fault
        E.built += 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            np.random.seed(seed)  # noqa: NPY002
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        if self.fault == "exit":
            sys.exit(0)
        if self.fault == "interrupt" and self.time == 1000:
            signal.raise_signal(signal.SIGINT)
        if self.fault == "late" and self.time == 100:
            raise RuntimeError("worn out")
        return 0, np.nan if self.fault == "undefined" and self.time == 100 else 1.0, False, False, {}


def short_lake(steps=5):
    return gym.make("FrozenLake-v1", max_episode_steps=steps)


class Bonus(gym.RewardWrapper):
    def __init__(self, env, amount=1.0):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount


class Double(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class Counting(A2C):
    def __init__(self, *args, stride=1, **kwargs):
        super().__init__(*args, **kwargs)
        self.stride, self.updates = stride, np.zeros(1)

    def train(self):
        super().train()
        self.updates += self.stride


class NoisyLoss(Auxiliary):
    def __init__(self, spec):
        super().__init__(spec)
        self.rng = np.random.default_rng(0)

    def losses(self, batch):
        return {"noisy": (batch.i_states.sum(1) - self.rng.normal()) ** 2}


class MyPPO(PredictivePPO):
    pass


pomdp_gym.register("One-v0", lambda: pomdp_gym.POMDP.from_arrays([[[1]]] * 2, [[[1]]] * 2, REWARDS), 10)
gym.register("E-v0", E, max_episode_steps=150, disable_env_checker=True)
gym.register("Wrap-v0", lambda: gym.Wrapper(gym.make("POMDP/Tiger-v0")))
