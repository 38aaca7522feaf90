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

    def follow(self, state: Any, actions: Any, observations: Any, rewards: Any, terminated: Any) -> Any:
        """`update` as an env needs it. By default, an episode that `terminated` keeps its state."""
        if not terminated.any():
            return self.update(state, actions, observations, rewards)
        if terminated.all():
            return state
        state, on = state.copy(), ~terminated
        state[on] = self.update(state[on], actions[on], observations[on], rewards[on])
        return state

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
    """A tracker with its state, for one episode. `spaces` has an action space and an observation space."""

    def __init__(self, tracker: Tracker, spaces: Any) -> None:
        self.tracker = tracker
        self._actions, self._observations = spaces.action_space, spaces.observation_space
        self.state: Any = None

    def start(self, observation: Any) -> None:
        self.state = self.tracker.start(_batch_of_one(self._observations, observation))

    def update(self, action: Any, observation: Any, reward: Any, terminated: bool = False) -> None:
        step = _batch_of_one(self._actions, action), _batch_of_one(self._observations, observation)
        self.state = self.tracker.follow(self.state, *step, np.array([reward]), np.array([terminated], bool))

    def features(self) -> np.ndarray:
        return np.array(self.tracker.features(self.state)[0], np.float32)


def batch_of(space: gym.Space, values: list[Any]) -> Any:
    """Values of `space`, batched as a Gymnasium vector env batches them."""
    batch: Any = create_empty_array(space, len(values))
    return concatenate(space, values, batch)


def _batch_of_one(space: gym.Space, value: Any) -> Any:
    return batch_of(space, [value]) if space.shape is None else np.array([value])
