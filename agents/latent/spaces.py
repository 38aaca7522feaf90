"""An env's observations as the latent agent keeps them: symbols if they are few, or else readings."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.core.spaces import Symbols
from agents.latent.episodes import MAX_OBSERVATIONS, Column, check_column_count


def coder_for(space: spaces.Space) -> Symbols | Readings:
    with suppress(ValueError):
        symbols = Symbols(space)
        if symbols.count <= MAX_OBSERVATIONS or isinstance(space, spaces.Discrete):
            return symbols
    return Readings(space)


class Readings:
    """Each number in an observation is a column. Those of a `Box` are real, and NaN if they are missing."""

    count = 1  # of symbols

    def __init__(self, space: spaces.Space) -> None:
        self.space, self._leaves = space, list(_leaves(space, ()))
        check_column_count(sum(int(np.prod(leaf.shape)) for _, leaf in self._leaves))
        self.columns = tuple(column for path, leaf in self._leaves for column in _columns(path, leaf))

    def number(self, observation: Any) -> list[float]:
        return self.readings(observation).tolist()

    def numbers(self, observations: Any) -> np.ndarray:
        """The symbol of one observation, or those of a batch."""
        return np.zeros(self.readings(observations).shape[:-1], np.int64)

    def readings(self, observations: Any) -> np.ndarray:
        """[columns] for one observation, or [n, columns] for a batch."""
        parts = []
        for path, leaf in self._leaves:
            values = observations
            for key in path:
                values = values[key]
            values = np.asarray(values, float)
            batch = values.shape[: values.ndim - len(leaf.shape)]
            if values.shape != batch + leaf.shape or len(batch) > 1 or np.isinf(values).any():
                raise ValueError(f"the observation {observations} should be finite, and fit {self.space}")
            if not isinstance(leaf, spaces.Box):
                values = values - getattr(leaf, "start", 0)
                if ((values < 0) | (values >= _sizes(leaf))).any():
                    raise ValueError(f"the observation {observations} is not in {self.space}")
            parts.append(values.reshape(*batch, -1))
        return np.concatenate(parts, axis=-1)


def _leaves(space: spaces.Space, path: tuple) -> Iterator[tuple[tuple, Any]]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(part, (*path, key))
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield path, space
    else:
        raise ValueError(f"this agent needs observations that are made of numbers; found {space}")


def _sizes(leaf: Any) -> np.ndarray:
    if isinstance(leaf, spaces.MultiBinary):
        return np.full(leaf.shape, 2)
    return np.asarray(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec)


def _columns(path: tuple, leaf: Any) -> Iterator[Column]:
    for index in np.ndindex(leaf.shape):
        name = ".".join(map(str, ("observation", *path, *index)))
        if isinstance(leaf, spaces.Box):
            yield Column(name)
        elif (size := _sizes(leaf)[index]) > MAX_OBSERVATIONS:
            raise ValueError(f"{name} has {size:,} values; the limit is {MAX_OBSERVATIONS:,}")
        else:
            yield Column(name, tuple(map(str, range(size))))
