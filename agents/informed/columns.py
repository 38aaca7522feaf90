"""Actions, observations and states as rows of numbers, and those rows as a network's inputs."""

from __future__ import annotations

from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from agents.core.exporting.step import bounds, leaves
from pomdp_gym.model import POMDP

MAX_VALUES = 32  # of a symbol in a state; a whole number that spans more is taken as a quantity
MAX_SYMBOLS = 2048  # the values of all a state's symbols together
MAX_COLUMNS = 1024
TAME = 5.0  # the spreads beyond which an input grows only as a logarithm


class Columns:
    """A column is a symbol with `counts` values from `origins` on, or with a count of 0 a real number."""

    def __init__(self, counts: np.ndarray, origins: np.ndarray, spreads: np.ndarray) -> None:
        self.arrays = {"counts": counts, "origins": origins, "spreads": spreads}
        owners, reals = np.repeat(np.arange(len(counts)), counts), np.flatnonzero(counts == 0)
        values = origins[owners] + np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
        self.owners, self.reals = torch.tensor(owners), torch.tensor(reals)
        self.low = np.where(counts, origins, -np.inf)
        self.high = np.where(counts, origins + counts - 1, np.inf)
        self._values, self._centers, self._spreads = (
            torch.tensor(each, dtype=torch.float32) for each in (values, origins[reals], spreads[reals])
        )
        self.size = len(owners) + len(reals)

    @classmethod
    def of_space(cls, space: Any, sample: np.ndarray | None = None) -> Columns:
        """A `Box` holds real numbers, whose scales come from a `sample` of rows."""
        ends = [
            (np.zeros(part.shape), -np.ones(part.shape)) if isinstance(part, spaces.Box) else bounds(part)
            for _, part in leaves(space)
        ]
        low, high = (np.concatenate(list(map(np.ravel, each))) for each in zip(*ends, strict=True))
        return cls._scaled((high - low + 1).astype(np.int64), low, low[None] if sample is None else sample)

    @classmethod
    def of_states(cls, sample: np.ndarray, rare: np.ndarray) -> Columns:
        """A whole number with few values is a symbol. So is a state that is just one whole number.

        The `rare` states widen the symbols' ranges, and leave the scales of real numbers alone.
        """
        both = np.vstack([sample, rare])
        low, high = both.min(axis=0), both.max(axis=0)
        high = np.maximum(high, low + 1)  # a flag may stay down all through the sample
        most = MAX_SYMBOLS if sample.shape[1] == 1 else MAX_VALUES
        counts = np.where((both % 1 == 0).all(axis=0) & (high - low < most), high - low + 1, 0)
        return cls._scaled((counts * (counts.cumsum() <= MAX_SYMBOLS)).astype(np.int64), low, sample)

    @classmethod
    def _scaled(cls, counts: np.ndarray, low: np.ndarray, sample: np.ndarray) -> Columns:
        is_flag = np.isin(sample, (0, 1)).all(axis=0)
        centers, spreads = sample.mean(axis=0, dtype=float), sample.std(axis=0, dtype=float)
        origins = np.where(counts, low, np.where(is_flag, 0, centers))
        return cls(counts, origins, np.where(is_flag | (spreads == 0), 1, spreads))

    def one_hot(self, rows: Tensor) -> Tensor:
        """The symbols, side by side. One that is out of range gives zeros."""
        return (rows.index_select(1, self.owners) == self._values).float()

    def standardized(self, rows: Tensor) -> Tensor:
        """The real numbers."""
        return (rows.index_select(1, self.reals) - self._centers) / self._spreads

    def encode(self, rows: Tensor) -> Tensor:
        """[n, size]."""
        parts = [self.one_hot(rows)] if len(self.owners) else []
        if len(self.reals):
            parts.append(TAME * (self.standardized(rows) / TAME).asinh())
        return torch.cat(parts, dim=1)


def observation_rows(space: Any, batch: Any) -> np.ndarray:
    """A batch of observations as float32 [n, D], once it is known to fit `space`."""
    columns = []
    for path, part in leaves(space):
        values = np.asarray(reduce(getitem, path, batch))
        if values.shape[1:] != part.shape:
            raise ValueError(f"an observation has the shape {values.shape[1:]}, which does not fit {part}")
        fits = np.isfinite(values)
        if not isinstance(part, spaces.Box):
            low, high = bounds(part)
            fits = (low <= values) & (values <= high) & (values == values.astype(np.int64))
        if not fits.all():
            raise ValueError(f"an observation holds {values[~fits][0]}, which is not in {part}")
        columns.append(values.reshape(len(values), -1))
    return np.hstack(columns, dtype=np.float32)


def state_rows(model: Any, states: np.ndarray) -> np.ndarray:
    """float32 [n, F]. A table's state is its number, for which one softmax serves better than many flags."""
    if isinstance(model, POMDP):
        return np.array(states, np.float32)[:, None]
    rows, name = np.asarray(model.state_features(states), np.float32), type(model).__name__
    if rows.ndim != 2 or len(rows) != len(states) or not rows.size or not np.isfinite(rows).all():
        raise ValueError(f"{name}.state_features should give finite numbers, in a row for each state")
    if rows.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"a state of {name} has {rows.shape[1]:,} numbers, and the limit is {MAX_COLUMNS:,}; "
            "give it a method state_features(states) that returns those that matter"
        )
    return rows
