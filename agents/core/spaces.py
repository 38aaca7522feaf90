"""Numbering the values of a discrete Gymnasium space, and storing a space as JSON."""

import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Symbols:
    """Numbers the values of a space from 0, in the order of `np.ravel_multi_index`."""

    def __init__(self, space: Any) -> None:
        if isinstance(space, spaces.Discrete):
            sizes, starts = space.n, space.start
        elif isinstance(space, spaces.MultiDiscrete):
            sizes, starts = space.nvec, space.start
        elif isinstance(space, spaces.Tuple) and all(isinstance(part, spaces.Discrete) for part in space):
            sizes, starts = [part.n for part in space], [part.start for part in space]
        else:
            raise ValueError(
                f"this agent needs Discrete, MultiDiscrete or tuple-of-Discrete observations; found {space}"
            )
        self.space, self._shape = space, np.shape(sizes)
        self._parts = list(zip(np.ravel(sizes).tolist(), np.ravel(starts).tolist(), strict=True))
        self.count = math.prod(size for size, _ in self._parts)

    def number(self, value: Any) -> int:
        """The number of one value."""
        digits = np.ravel(value).tolist() if self._shape else (int(value),)
        number = 0
        for digit, (size, start) in zip(digits, self._parts, strict=True):
            if not start <= digit < start + size:
                raise ValueError(f"the observation {value} is not in {self.space}")
            number = number * size + int(digit) - start
        return number

    def numbers(self, values: Any) -> np.ndarray:
        """The number of one value, or those of a batch."""
        array = np.asarray(values)
        if isinstance(self.space, spaces.Tuple) and isinstance(values, tuple):
            array = array.T  # a batch of tuples is a tuple of arrays
        batch = array.shape[: array.ndim - len(self._shape)]
        if array.shape != batch + self._shape or len(batch) > 1 or array.dtype.kind not in "iub":
            raise ValueError(
                f"observations of shape {array.shape} and type {array.dtype} do not fit {self.space}"
            )
        sizes, starts = np.transpose(self._parts)
        digits = array.reshape(-1, len(sizes)).astype(np.int64) - starts
        if ((digits < 0) | (digits >= sizes)).any():
            raise ValueError(f"the observation {values} is not in {self.space}")
        return np.ravel_multi_index(tuple(digits.T), sizes).reshape(batch)


def batch_size(space: Any, given: Any) -> int | None:
    """How many values of `space` are in a batch. None for a single value."""
    while space.shape is None:  # a Dict or a Tuple
        key = next(iter(space.spaces)) if isinstance(space, spaces.Dict) else 0
        space, given = space[key], given[key]
    return len(given) if np.ndim(given) > len(space.shape) else None


def with_batch_axis(space: Any, value: Any) -> Any:
    """A batch of one. It keeps the value's type, so that a tracker can refuse a wrong one."""
    if isinstance(space, spaces.Dict):
        return {key: with_batch_axis(part, value[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(with_batch_axis(*pair) for pair in zip(space, value, strict=True))
    return np.asarray(value)[None]


def space_to_json(space: Any) -> Any:
    if isinstance(space, spaces.Tuple):
        return [space_to_json(part) for part in space]
    if isinstance(space, spaces.Dict):
        return {"parts": [[key, space_to_json(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Box):
        return {"low": space.low.tolist(), "high": space.high.tolist(), "dtype": str(space.dtype)}
    if isinstance(space, spaces.MultiBinary):
        return {"bits": list(space.shape)}
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        raise ValueError(f"this agent cannot use the space {space}")
    sizes: Any = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return {"sizes": sizes.tolist(), "starts": space.start.tolist()}


def space_from_json(stored: Any) -> spaces.Space:
    if isinstance(stored, list):
        return spaces.Tuple(map(space_from_json, stored))
    if "parts" in stored:
        return spaces.Dict([(key, space_from_json(part)) for key, part in stored["parts"]])
    if "low" in stored:
        low, high = (np.array(stored[end], stored["dtype"]) for end in ("low", "high"))
        return spaces.Box(low, high, dtype=stored["dtype"])
    if "bits" in stored:
        return spaces.MultiBinary(stored["bits"])
    kind = spaces.MultiDiscrete if isinstance(stored["sizes"], list) else spaces.Discrete
    return kind(stored["sizes"], start=stored["starts"])


class NoEnv(gym.Env):
    """The spaces, from `space_to_json`, of an agent that was loaded without its env."""

    def __init__(self, stored: list) -> None:
        self.observation_space, self.action_space = map(space_from_json, stored)

    def reset(self, **_: Any) -> Any:
        raise ValueError("this agent was loaded without an env; to learn, use load(path, env)")


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """A value of a space, or a batch of them, with `function` applied to each of its arrays."""
    if isinstance(value, dict):
        return {key: mapped(function, part) for key, part in value.items()}
    return tuple(mapped(function, part) for part in value) if isinstance(value, tuple) else function(value)
