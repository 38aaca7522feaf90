"""Observations and actions of any supported space, as the arrays that the networks read."""

from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from agents.recurrent.kernels import one_hot

MAX_ACTIONS = 4096
MAX_INPUTS = 100_000
CLIP = 10.0  # standard deviations


class Actions:
    """Numbers a discrete space's actions from 0. The number `n` is reserved for "no previous action"."""

    def __init__(self, space: spaces.Space) -> None:
        if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            raise ValueError(f"the action space is {space}; these agents need Discrete or MultiDiscrete")
        sizes = [int(n) for n in np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)]
        if np.prod(sizes, dtype=float) > MAX_ACTIONS:
            raise ValueError(f"{space} has more than {MAX_ACTIONS} actions, which is the limit")
        self.n = int(np.prod(sizes))
        self._sizes, self._start = sizes, np.ravel(space.start)
        self.to_env = (np.indices(sizes).reshape(len(sizes), -1).T + self._start).reshape(
            self.n, *np.shape(space.start)
        )

    def from_env(self, actions: Any) -> np.ndarray:
        digits = np.reshape(actions, (-1, len(self._sizes))).astype(np.int64) - self._start
        return np.ravel_multi_index(tuple(digits.T), self._sizes)


class Encoder(nn.Module):
    """Turns an observation into a *code*, its symbols followed by its reals, and a code into inputs.

    Codes are compact, so replay stores them. Inputs are one-hot symbols and standardized reals.
    """

    count: torch.Tensor
    mean: torch.Tensor
    variance: torch.Tensor

    def __init__(self, space: spaces.Space) -> None:
        super().__init__()
        self._leaves = sorted(_leaves(space), key=lambda leaf: isinstance(leaf[1], spaces.Box))
        ranges = [_symbol_ranges(leaf) for _, leaf in self._leaves if not isinstance(leaf, spaces.Box)]
        boxes = [leaf for _, leaf in self._leaves if isinstance(leaf, spaces.Box)]
        self.symbol_sizes = [int(size) for sizes, _ in ranges for size in sizes]
        self.n_symbols = len(self.symbol_sizes)
        self.n_reals = sum(box.low.size for box in boxes)
        self.one_hot_size = sum(self.symbol_sizes)
        self.size = self.one_hot_size + self.n_reals
        if self.size > MAX_INPUTS:
            raise ValueError(f"the observation takes {self.size:,} inputs; the limit is {MAX_INPUTS:,}")
        self.offsets = np.cumsum([0, *self.symbol_sizes])[:-1]
        self._starts = np.array([s for _, starts in ranges for s in starts] + [0] * self.n_reals)
        # Probabilities and flags are left alone: standardizing would blow up the rare ones.
        unit = [inside for box in boxes for inside in ((box.low >= 0) & (box.high <= 1)).ravel()]
        self._standardized = np.flatnonzero(np.logical_not(unit))
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(self.n_reals))
        self.register_buffer("variance", torch.ones(self.n_reals))

    def batch_size(self, observation: Any) -> int | None:
        """None for a single observation."""
        path, leaf = self._leaves[0]
        shape = np.shape(reduce(getitem, path, observation))
        return shape[0] if len(shape) > len(leaf.shape or ()) else None

    def codes(self, observation: Any, n: int) -> np.ndarray:
        """[n, K] from a batch of n observations, or from a single one with n = 1."""
        parts = [np.asarray(reduce(getitem, path, observation)).reshape(n, -1) for path, _ in self._leaves]
        joined = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        if joined.shape[1] != len(self._starts):
            raise ValueError(
                f"an observation has {joined.shape[1]} values; its space has {len(self._starts)}"
            )
        return (joined - self._starts).astype(np.float32)

    def check(self, codes: np.ndarray) -> None:
        """A symbol out of range would silently read as one of its neighbor's."""
        symbols = codes[..., : self.n_symbols]
        if ((symbols < 0) | (symbols >= self.symbol_sizes)).any() or not np.isfinite(codes).all():
            raise ValueError("an observation is not finite, or lies outside the observation space")

    def inputs(self, codes: np.ndarray, previous_actions: np.ndarray, n_actions: int) -> np.ndarray:
        """[..., size + n_actions + 1] from codes [..., K] and previous actions [...]."""
        flat = codes.reshape(-1, codes.shape[-1])
        inputs = one_hot(flat, self.offsets, previous_actions.ravel() + self.size, self.size + n_actions + 1)
        if self.n_reals:
            inputs[:, self.one_hot_size : self.size] = self.reals(flat)
        return inputs.reshape(*codes.shape[:-1], -1)

    def reals(self, codes: np.ndarray) -> np.ndarray:
        if not len(self._standardized):  # beliefs, for one
            return codes[..., self.n_symbols :].clip(-CLIP, CLIP)
        mean, deviation = self.moments()
        return np.clip((codes[..., self.n_symbols :] - mean) / deviation, -CLIP, CLIP)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self.mean.cpu().numpy(), np.sqrt(self.variance.cpu().numpy() + 1e-8)

    def update_moments(self, codes: np.ndarray) -> None:
        """Fold codes [N, K] into the running mean and variance."""
        columns = self._standardized
        if len(columns):
            batch = torch.as_tensor(codes[:, self.n_symbols + columns], device=self.mean.device)
            self.count += len(batch)
            share, shift = len(batch) / float(self.count), batch.mean(0) - self.mean[columns]
            old = self.variance[columns] + share * shift**2
            self.variance[columns] = (1 - share) * old + share * batch.var(0, correction=0)
            self.mean[columns] += share * shift


def _leaves(space: spaces.Space, path: tuple = ()) -> Iterator[tuple[tuple, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaves(part, (*path, key))
    elif isinstance(space, spaces.Box) and len(space.shape) > 2:
        raise ValueError(f"{space} looks like an image; these agents have no convolutional encoder")
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield path, space
    else:
        raise ValueError(f"cannot read {space}; use Discrete, MultiDiscrete, MultiBinary, Box, Tuple or Dict")


def _symbol_ranges(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The size and the first value of each of a discrete space's symbols."""
    if isinstance(space, spaces.MultiBinary):
        return np.full(space.shape, 2).ravel(), np.zeros(space.shape, int).ravel()
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec), np.ravel(space.start)
