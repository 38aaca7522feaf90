"""The fixed set of tasks on which a default of the deep agents must earn its place.

A score is 0 at a task's `floor`, the blind baseline's return, and 1 at its `ceiling`, the planner's return.
POPGym has no planner, so its tasks run from the random policy's return to the highest that can be paid.
"""

import os
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from suite import MODELS
from systems import machine


class Task(NamedTuple):
    env: str
    steps: int
    floor: float
    ceiling: float
    env_kwargs: dict[str, Any] = {}  # noqa: RUF012
    episodes: int = 500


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


def public(name: str) -> Task:
    discount, blind, planner = MODELS[name]
    path = Path(os.environ["POMDP_FILES"], f"{name}.pomdp")
    return Task("POMDP/File-v0", 200_000, blind, planner, {"path": path, "discount": discount})


def popgym(name: str, floor: float) -> Task:
    return Task(f"popgym:popgym-{name}Easy-v0", 100_000, floor, 1, episodes=32)


gym.register("Machine-v0", Machine, max_episode_steps=100)
TUNING = {
    "Shopping": Task("POMDP/Shopping-v0", 200_000, -18.461, 39.261),
    "Hallway": Task("POMDP/Hallway-v0", 200_000, 0.0457, 0.923),
    "TMaze": Task("POMDP/TMaze-v0", 200_000, 0, 3.55, {"length": 10, "discount": 0.99}),
    "milos": public("milos_aaai97"),
    "rock_sample": public("rock_sample_5_4_v2"),
    "stand_tiger": public("stand_tiger_95"),
    "KeyRecall": Task("POMDP/KeyRecall-v0", 100_000, 9.625, 17.886),
    "RepeatPrevious": popgym("RepeatPrevious", -0.5),
    "CartPole": popgym("PositionOnlyCartPole", 0.11),
    "machine": Task("Machine-v0", 100_000, -150, 60, episodes=64),
}
# Never tune on these: they show whether defaults carry over.
UNTUNED = {
    "Hallway2": Task("POMDP/Hallway2-v0", 200_000, 0.0275, 0.470),
    "iff": public("iff"),
    "saci": public("saci_s100_a10_z31"),
    "Count": Task("POMDP/Count-v0", 100_000, 0.21, 1),
    "Pendulum": popgym("PositionOnlyPendulum", 0.25),
}
TASKS = TUNING | UNTUNED
