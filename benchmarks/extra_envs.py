"""Two envs for the deep agents' benchmarks. With this folder in PYTHONPATH, an id is `extra_envs:NAME`."""

from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.envs import MemoryEnv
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


class CachedMemory(MemoryEnv):
    """MiniGrid's Memory, step for step. It works out each view only once, which is most of a step's cost."""

    def __init__(self) -> None:
        super().__init__(size=7)
        self.views: dict[tuple, dict[str, Any]] = {}

    def gen_obs(self) -> dict[str, Any]:
        cue = self.grid.get(1, self.height // 2 - 1).type  # nothing in the maze can be moved
        key = *self.agent_pos, self.agent_dir, cue, self.success_pos
        if key not in self.views:
            self.views[key] = super().gen_obs()
        return self.views[key] | {"image": self.views[key]["image"].copy()}


gym.register("Machine-v0", Machine, max_episode_steps=100)
gym.register("CachedMemoryS7-v0", CachedMemory)
