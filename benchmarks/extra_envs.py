"""An env for the deep agents' benchmarks. With this folder in PYTHONPATH, it is `extra_envs:Machine-v0`."""

import gymnasium as gym
import numpy as np
from systems import machine


class Machine(gym.Env):
    """The machine of `systems`, with its three real sensors. A gap shows as the sensor's last reading."""

    def __init__(self) -> None:
        self.system = machine()
        _, means, self.spreads, self.gaps = map(np.array, zip(*self.system.sensors, strict=True))
        self.means, self.thresholds = means.T, self.system.transition.cumsum(axis=2)
        self.action_space = gym.spaces.Discrete(len(self.system.actions))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self.gaps.shape, np.float64)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.wear, self.readings = 0, self.means[0]
        return self.read(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward = self.system.reward[action, self.wear].item()
        self.wear = self.thresholds[action, self.wear].searchsorted(self.np_random.random())
        return self.read(), reward, False, False, {}

    def read(self) -> np.ndarray:
        fresh = self.means[self.wear] + self.spreads * self.np_random.standard_normal(len(self.gaps))
        self.readings = np.where(self.np_random.random(len(fresh)) < self.gaps, self.readings, fresh)
        return self.readings


gym.register("Machine-v0", Machine, max_episode_steps=100)
