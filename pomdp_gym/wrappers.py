"""What the agent sees: the exact belief, a window of recent steps, or the true state."""

from __future__ import annotations

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from gymnasium.utils.env_checker import data_equivalence

from pomdp_gym.env import Model, POMDPEnv
from pomdp_gym.model import POMDP, need_table
from pomdp_gym.trackers import EpisodeTracker
from pomdp_gym.windows import WindowTracker

__all__ = ["BeliefObservation", "StateObservation", "WindowObservation"]

Step = tuple[Any, SupportsFloat, bool, bool, dict]


class BeliefObservation(gym.Wrapper, RecordConstructorArgs):
    """Shows the exact belief over states, [S], given the actions, observations and ending so far.

    For a `GenerativePOMDP` it shows the features of the model's `tracker`.
    It follows the model's own steps, so wrappers inside it may relabel them, but may not hide them.
    """

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self.model = _model_of(env, "BeliefObservation")
        inner = env.unwrapped
        if env.observation_space is not inner.observation_space or env.action_space is not inner.action_space:
            raise ValueError(
                "BeliefObservation needs the model's own observations and actions; "
                "apply it before any wrapper that changes them"
            )
        if (tracker := self.model.tracker) is None:
            name = type(self.model).__name__
            raise ValueError(f"BeliefObservation needs a table or an exact tracker; {name} has neither")
        low, high = (0.0, 1.0) if isinstance(self.model, POMDP) else (-np.inf, np.inf)
        self.observation_space = spaces.Box(low, high, (tracker.size,), np.float32)
        self._belief = EpisodeTracker(tracker, inner)
        self._meanings: dict[tuple, tuple] = {}  # the model's action and observation, for each pair shown

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        self.unwrapped.trail = []  # type: ignore[attr-defined]
        observation, info = self.env.reset(seed=seed, options=options)
        return self._follow(None, observation), info

    def step(self, action: Any) -> Step:
        self.unwrapped.trail = []  # type: ignore[attr-defined]
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._follow(action, observation), reward, terminated, truncated, info

    def _follow(self, action: Any, observation: Any) -> np.ndarray:
        inner: Any = self.unwrapped
        trail, inner.trail = inner.trail, None
        if len(trail) != 1 or not self._reveals((action, observation), trail[0][:2]):
            raise ValueError(
                f"a wrapper in {self.env} hides the model's own steps, as noise or a repeated action does, "
                "so the model does not give the exact belief; put that change into the model"
            )
        action, observation, terminated, reward = trail[0]
        if action is None:
            self._belief.start(observation)
        else:
            self._belief.update(action, observation, reward, terminated)
        return self._belief.features()

    def _reveals(self, shown: tuple, own: tuple) -> bool:
        """If one pair stood for two of the model's, the belief would know more than the agent was shown."""
        if isinstance(self.model, POMDP):
            pair = None if shown[0] is None else int(shown[0]), int(shown[1])
            return self._meanings.setdefault(pair, own) == own
        is_seen = shown[1] is own[1] or data_equivalence(shown[1], own[1], exact=True)
        return is_seen and np.array_equal(shown[0], own[0])


class StateObservation(gym.Wrapper, RecordConstructorArgs):
    """Shows the true state, which turns the POMDP into its MDP."""

    def __init__(self, env: gym.Env) -> None:
        RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        model = need_table(_model_of(env, "StateObservation"), "StateObservation")
        self.observation_space = spaces.Discrete(model.n_states)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[int, dict]:
        _, info = self.env.reset(seed=seed, options=options)
        return info["state"], info

    def step(self, action: Any) -> Step:
        _, reward, terminated, truncated, info = self.env.step(action)
        return info["state"], reward, terminated, truncated, info


class WindowObservation(gym.Wrapper, RecordConstructorArgs):
    """Shows the last `size` steps of any env, oldest first: (action, the observation after it), ...

    Discrete spaces give a `MultiDiscrete`, in which the symbol after a space's last one means "none".
    With `one_hot`, or when a space is not discrete, the window is a flat `Box`: symbols are one-hot, and
    any other value is flattened and followed by a 1, so that all zeros means "none".
    """

    def __init__(
        self, env: gym.Env, size: int = 4, include_actions: bool = True, one_hot: bool = False
    ) -> None:
        RecordConstructorArgs.__init__(self, size=size, include_actions=include_actions, one_hot=one_hot)
        gym.Wrapper.__init__(self, env)
        tracker = WindowTracker(env.observation_space, env.action_space if include_actions else None, size)
        self.size, self.include_actions, self.one_hot = int(size), include_actions, one_hot
        self.tracker, self._is_flat = tracker, one_hot or not tracker.is_finite
        self.observation_space = (
            tracker.feature_space() if self._is_flat else spaces.MultiDiscrete(tracker.blank + 1)
        )
        self._window = EpisodeTracker(tracker, env)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._window.start(observation)
        return self.show(self._window.state)[0], info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._window.update(action, observation, reward)
        return self.show(self._window.state)[0], reward, terminated, truncated, info

    def show(self, windows: np.ndarray) -> np.ndarray:
        """The observations for a batch of the tracker's states."""
        return self.tracker.features(windows) if self._is_flat else windows.copy()


def _model_of(env: gym.Env, wrapper: str) -> Model:
    if not isinstance(env.unwrapped, POMDPEnv):
        raise ValueError(f"{wrapper} needs an env with a model, a POMDPEnv; found {env.unwrapped}")
    return env.unwrapped.model
