"""The one interface to a memory: an agent's, or a model's exact belief."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array


class Forecast(NamedTuple):
    """What a tracker expects to follow an action. None stands for what it does not predict."""

    observations: np.ndarray | None = None  # [n, O], probabilities
    rewards: np.ndarray | None = None  # [n]


class Tracker(ABC):
    """Folds actions, observations and rewards into a state, for a batch of n episodes.

    Actions and observations are the env's own, batched as a Gymnasium vector env batches them. A state is an
    array with a row for each episode. No method changes its arguments, or the tracker.
    """

    size: int
    """The number of features."""
    is_finite: bool = False
    """Whether the states are few and unordered, as the rows of a table are."""

    @abstractmethod
    def start(self, observations: Any) -> Any:
        """The state after a reset that showed `observations`."""

    @abstractmethod
    def update(self, state: Any, actions: Any, observations: Any, rewards: Any = None) -> Any:
        """The state after `actions` led to `observations` and `rewards`, and the episodes went on."""

    @abstractmethod
    def features(self, state: Any) -> np.ndarray:
        """All that a policy may read of the state, as float32 [n, size]."""

    def forecast(self, state: Any, actions: Any) -> Forecast:
        """What would follow `actions`. By default, a tracker predicts nothing."""
        return Forecast()

    def for_env(self, env: Any) -> Tracker:
        """The tracker to use on `env`. One that knows its symbols by name matches them with the env's."""
        return self

    def advance(self, state: Any, actions: Any, observations: Any, rewards: Any, episode_start: Any) -> Any:
        """`update` as `predict` needs it. It starts anew at an `episode_start`, or if `state` is None."""
        if state is None or np.all(episode_start):
            return self.start(observations)
        updated = self.update(state, actions, observations, rewards)
        if not np.any(episode_start):
            return updated
        starts = np.asarray(episode_start, bool).reshape(-1, *[1] * (updated.ndim - 1))
        return np.where(starts, self.start(observations), updated)


class EpisodeTracker:
    """A tracker with its state, for one episode of an env with discrete actions."""

    def __init__(self, tracker: Tracker, observation_space: gym.Space) -> None:
        self.tracker, self.space = tracker, observation_space
        self.state: Any = None

    def start(self, observation: Any) -> None:
        self.state = self.tracker.start(batch_of(self.space, [observation]))

    def update(self, action: int, observation: Any, reward: float) -> None:
        seen = batch_of(self.space, [observation])
        self.state = self.tracker.update(self.state, np.array([action]), seen, np.array([reward]))

    def features(self) -> np.ndarray:
        return np.array(self.tracker.features(self.state)[0], np.float32)


def batch_of(space: gym.Space, values: list[Any]) -> Any:
    """Values of `space`, batched as a Gymnasium vector env batches them."""
    batch: Any = create_empty_array(space, len(values))
    return concatenate(space, values, batch)
