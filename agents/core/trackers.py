"""A wrapper that shows any memory to any algorithm."""

from __future__ import annotations

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from pomdp_gym.trackers import Tracker, batch_of


class NoTracker(Tracker):
    """Remembers nothing. Its one state serves a batch of any size."""

    size = 0

    def start(self, observations: Any) -> np.ndarray:
        return np.zeros((1, 0), np.float32)

    def update(self, state: np.ndarray, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        return state

    def features(self, state: np.ndarray) -> np.ndarray:
        return state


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
