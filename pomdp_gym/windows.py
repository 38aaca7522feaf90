"""A window of recent steps, as a `Tracker`."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from pomdp_gym._checks import MAX_WINDOW, MAX_WINDOW_WIDTH, whole_number
from pomdp_gym.trackers import Tracker


class WindowTracker(Tracker):
    """The last `steps` steps, oldest first: (action, the observation after it), ...

    In the state, a discrete value is a symbol counted from 0, and the symbol after the last means "none".
    Any other value is flattened and followed by a 1, so that all zeros means "none". The features are the
    same, with the symbols one-hot. With `action_space=None`, actions are left out.
    """

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space | None, steps: int
    ) -> None:
        steps = whole_number("size", steps, most=MAX_WINDOW)
        parts = [observation_space] if action_space is None else [action_space, observation_space]
        self._codes = [_Symbols(part) if _is_discrete(part) else _Numbers(part) for part in parts]
        self.is_finite = all(map(_is_discrete, parts))
        _check_width(steps * sum(len(code.blank) for code in self._codes))
        blank = np.concatenate([code.blank for code in self._codes] * steps)
        self.blank: np.ndarray = blank.astype(np.int64 if self.is_finite else np.float32)
        widths = blank.astype(np.int64) + 1  # of each column's features
        self.size, self._offsets = int(widths.sum()), np.cumsum(widths) - widths
        self._steps = steps

    def feature_space(self) -> spaces.Box:
        _check_width(self.size)
        low = np.concatenate([code.low for code in self._codes] * self._steps, dtype=np.float32)
        high = np.concatenate([code.high for code in self._codes] * self._steps, dtype=np.float32)
        return spaces.Box(low, high)

    def start(self, observations: Any) -> np.ndarray:
        newest = self._codes[-1].encode(observations)
        windows = np.tile(self.blank, (len(newest), 1))
        windows[:, -newest.shape[1] :] = newest
        return windows

    def update(self, state: Any, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        values = (actions, observations)[-len(self._codes) :]
        newest = [code.encode(value) for code, value in zip(self._codes, values, strict=True)]
        kept = state[:, len(self.blank) // self._steps :]
        return np.concatenate([kept, *newest], axis=1, dtype=state.dtype)

    def follow(self, state: Any, actions: Any, observations: Any, rewards: Any, terminated: Any) -> Any:
        return self.update(state, actions, observations)

    def features(self, state: Any) -> np.ndarray:
        features, is_symbol = np.zeros((len(state), self.size), np.float32), self.blank > 0
        columns = self._offsets + np.where(is_symbol, state, 0).astype(np.int64)
        features[np.arange(len(state))[:, None], columns] = np.where(is_symbol, 1, state)
        return features


def _check_width(width: int) -> None:
    whole_number("the window's size × the numbers in a step", width, most=MAX_WINDOW_WIDTH)


class _Symbols:
    def __init__(self, space: Any) -> None:
        self._is_tuple = isinstance(space, spaces.Tuple)
        parts: Any = space.spaces if self._is_tuple else [space]
        self._start = np.concatenate([np.ravel(part.start) for part in parts], dtype=np.int64)
        counts = [np.ravel(part.n if isinstance(part, spaces.Discrete) else part.nvec) for part in parts]
        self.blank = np.concatenate(counts, dtype=np.int64)
        width = int((self.blank + 1).sum())
        self.low, self.high = np.broadcast_to(0.0, width), np.broadcast_to(1.0, width)

    def encode(self, values: Any) -> np.ndarray:
        array = np.asarray(values, np.int64)
        return (array.T if self._is_tuple else array).reshape(-1, len(self._start)) - self._start


class _Numbers:
    def __init__(self, space: spaces.Space) -> None:
        box = spaces.flatten_space(space)
        if not isinstance(box, spaces.Box):
            raise ValueError(f"a window needs values of a fixed size, which {space} does not have")
        self._space, self._batched = space, batch_space(space)
        self.low = np.append(np.minimum(box.low, 0), 0)
        self.high = np.append(np.maximum(box.high, 0), 1)
        self.blank = np.zeros(len(self.low))

    def encode(self, values: Any) -> np.ndarray:
        flat = np.array([spaces.flatten(self._space, value) for value in iterate(self._batched, values)])
        return np.concatenate([flat, np.ones((len(flat), 1))], axis=1)


def _is_discrete(space: spaces.Space) -> bool:
    if isinstance(space, spaces.Tuple):
        return all(isinstance(part, spaces.Discrete) for part in space)
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
