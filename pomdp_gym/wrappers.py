"""What the agent sees: the exact belief, a window of recent steps, or the true state."""

from __future__ import annotations

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs
from gymnasium.utils.env_checker import data_equivalence

from pomdp_gym._checks import MAX_WINDOW, MAX_WINDOW_WIDTH, whole_number
from pomdp_gym.env import Model, POMDPEnv
from pomdp_gym.model import POMDP, need_table
from pomdp_gym.trackers import EpisodeTracker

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
        if isinstance(self.model, POMDP):
            self.observation_space = spaces.Box(0.0, 1.0, (self.model.n_states,), np.float32)
            self._belief: Any = self.model.start
        elif (tracker := self.model.tracker) is not None:
            self.observation_space = spaces.Box(-np.inf, np.inf, (tracker.size,), np.float32)
            self._belief = EpisodeTracker(tracker, inner.observation_space)
        else:
            name = type(self.model).__name__
            raise ValueError(f"BeliefObservation needs a table or an exact tracker; {name} has neither")
        self._meanings: dict[tuple, tuple] = {}  # the model's action and observation, for each pair shown

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        self.unwrapped.trail = []  # type: ignore[attr-defined]
        observation, info = self.env.reset(seed=seed, options=options)
        return self._follow(None, observation), info

    def step(self, action: Any) -> Step:
        self.unwrapped.trail = []  # type: ignore[attr-defined]
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._follow(int(action), observation), reward, terminated, truncated, info

    def _follow(self, action: int | None, observation: Any) -> np.ndarray:
        inner: Any = self.unwrapped
        trail, inner.trail = inner.trail, None
        if len(trail) != 1 or not self._reveals((action, observation), trail[0][:2]):
            raise ValueError(
                f"a wrapper in {self.env} hides the model's own steps, as noise or a repeated action does, "
                "so the model does not give the exact belief; put that change into the model"
            )
        action, observation, terminated, reward = trail[0]
        if not isinstance(self.model, POMDP):
            if action is None:
                self._belief.start(observation)
            elif not terminated:
                self._belief.update(action, observation, reward)
            return self._belief.features()
        if action is None:
            self._belief = self.model.initial_belief(observation)
        else:
            self._belief = self.model.update_belief(self._belief, action, observation, terminated)
        return self._belief.astype(np.float32)

    def _reveals(self, shown: tuple, own: tuple) -> bool:
        """If one pair stood for two of the model's, the belief would know more than the agent was shown."""
        if isinstance(self.model, POMDP):
            return self._meanings.setdefault((shown[0], int(shown[1])), own) == own
        return shown[0] == own[0] and (shown[1] is own[1] or data_equivalence(shown[1], own[1], exact=True))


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
        self.size = whole_number("size", size, most=MAX_WINDOW)
        self.include_actions, self.one_hot = include_actions, one_hot
        parts = [env.action_space, env.observation_space] if include_actions else [env.observation_space]
        flat = one_hot or not all(map(_is_discrete, parts))
        self._codes = [
            _Numbers(p) if not _is_discrete(p) else (_OneHot if flat else _Symbols)(p) for p in parts
        ]
        width = self.size * sum(len(code.low) for code in self._codes)
        whole_number("the window's size × the numbers in a step", width, most=MAX_WINDOW_WIDTH)
        low = np.concatenate([code.low for code in self._codes] * self.size)
        high = np.concatenate([code.high for code in self._codes] * self.size)
        self.observation_space = (
            spaces.Box(low.astype(np.float32), high.astype(np.float32))
            if flat
            else spaces.MultiDiscrete(high + 1)
        )
        blanks = [code.blank for code in self._codes] * self.size
        self._window = self._blank = np.concatenate(blanks, dtype=self.observation_space.dtype)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        newest = self._codes[-1].encode(observation)
        self._window = self._blank.copy()
        self._window[-len(newest) :] = newest
        return self._window.copy(), info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        values = (action, observation) if self.include_actions else (observation,)
        newest = [code.encode(value) for code, value in zip(self._codes, values, strict=True)]
        kept = self._window[len(self._window) // self.size :]
        self._window = np.concatenate([kept, *newest], dtype=kept.dtype)
        return self._window.copy(), reward, terminated, truncated, info


class _Symbols:
    """A value of a discrete space as symbols counted from 0."""

    def __init__(self, space: Any) -> None:
        parts: Any = space.spaces if isinstance(space, spaces.Tuple) else [space]
        self._start = np.concatenate([np.ravel(part.start) for part in parts], dtype=np.int64)
        counts = [np.ravel(part.n if isinstance(part, spaces.Discrete) else part.nvec) for part in parts]
        self.blank = self.high = np.concatenate(counts, dtype=np.int64)
        self.low = np.zeros_like(self.high)

    def encode(self, value: Any) -> np.ndarray:
        return np.asarray(value, dtype=np.int64).ravel() - self._start


class _OneHot:
    """The same symbols, one-hot."""

    def __init__(self, space: spaces.Space) -> None:
        self._symbols = _Symbols(space)
        widths = self._symbols.high + 1
        self._offsets = np.cumsum(widths) - widths
        self.low, self.high, self.blank = np.zeros((3, widths.sum()))
        self.high[:] = self.blank[self._offsets + self._symbols.blank] = 1

    def encode(self, value: Any) -> np.ndarray:
        code = self.low.copy()
        code[self._offsets + self._symbols.encode(value)] = 1
        return code


class _Numbers:
    """A value of any other space, flattened, then a 1 that tells it from padding."""

    def __init__(self, space: spaces.Space) -> None:
        box = spaces.flatten_space(space)
        if not isinstance(box, spaces.Box):
            raise ValueError(f"a window needs values of a fixed size, which {space} does not have")
        self._space = space
        self.low, self.high = np.append(np.minimum(box.low, 0), 0), np.append(np.maximum(box.high, 0), 1)
        self.blank = np.zeros(len(self.low))

    def encode(self, value: Any) -> np.ndarray:
        return np.append(np.asarray(spaces.flatten(self._space, value)), 1)


def _is_discrete(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Tuple):
        return all(isinstance(part, spaces.Discrete) for part in space)
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)


def _model_of(env: gym.Env, wrapper: str) -> Model:
    if not isinstance(env.unwrapped, POMDPEnv):
        raise ValueError(f"{wrapper} needs an env with a model, a POMDPEnv; found {env.unwrapped}")
    return env.unwrapped.model
