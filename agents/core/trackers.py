"""The one interface to an agent's memory, and a wrapper that shows any memory to any algorithm."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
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


class TrackerObservation(gym.Wrapper, RecordConstructorArgs):
    """Shows a tracker's features in place of the observation, so that an agent needs no memory of its own.

    A step that terminates its episode shows the features from before it, since no action follows.
    """

    def __init__(self, env: gym.Env, tracker: Tracker) -> None:
        if not isinstance(tracker, Tracker):
            raise ValueError(f"tracker is a {type(tracker).__name__}; give a Tracker, such as agent.tracker")
        RecordConstructorArgs.__init__(self, tracker=tracker, _disable_deepcopy=True)
        gym.Wrapper.__init__(self, env)
        self.tracker = tracker.for_env(env)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (tracker.size,), np.float32)
        self._state: Any = None

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._state = self.tracker.start(batch_of(self.env.observation_space, [observation]))
        return self.tracker.features(self._state)[0], info

    def step(self, action: Any) -> tuple[np.ndarray, SupportsFloat, bool, bool, dict]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if not terminated:
            actions = batch_of(self.env.action_space, [action])
            observations = batch_of(self.env.observation_space, [observation])
            self._state = self.tracker.update(self._state, actions, observations, np.array([reward], float))
        return self.tracker.features(self._state)[0], reward, terminated, truncated, info


def batch_of(space: gym.Space, values: list[Any]) -> Any:
    """Values of `space`, batched as a Gymnasium vector env batches them."""
    batch: Any = create_empty_array(space, len(values))
    return concatenate(space, values, batch)
