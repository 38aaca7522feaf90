"""LightDark: walk into the light to learn where you are, then back to the goal."""

from typing import Any

import gymnasium as gym
import numpy as np

from pomdp_gym.domains.parameters import check_number
from pomdp_gym.generative import BatchedPOMDP

DOWN, STOP, UP = range(3)
PRIZE = 100.0
LEAST_NOISE = 1e-4


class LightDark(BatchedPOMDP):
    """Stop within 1 of the origin, on a line where your position is clear only near the light."""

    n_actions, discount = 3, 0.9
    observation_space = gym.spaces.Box(-1e9, 1e9, (1,), np.float64)

    def __init__(self, light: float = 10.0) -> None:
        check_number("light", light, -1000, 1000)
        self.light = light

    def sample_starts(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return rng.normal(2, 3, n), np.zeros((n, 1))

    def sample_steps(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> tuple:
        positions, stopped = states + (actions - STOP), actions == STOP
        seen = rng.normal(positions, self._noise(positions))
        return positions, seen[:, None], stopped * np.where(abs(positions) <= 1, PRIZE, -PRIZE) + 0.0, stopped

    def log_likelihood(self, action: Any, state: Any, observation: Any) -> float:
        noise = self._noise(state)
        return -0.5 * ((observation[0] - state) / noise) ** 2 - np.log(noise)

    def _noise(self, position: Any) -> Any:
        return abs(position - self.light) + LEAST_NOISE
