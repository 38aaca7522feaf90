"""Observations of any supported space, as the arrays that the agent stores and the networks read."""

from collections.abc import Iterator
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, maybe_transpose
from torch import Tensor, nn

from agents.core.spaces import mapped
from agents.recurrent.actions import symbol_ranges

MAX_INPUTS = 100_000
MAX_PIXEL_VALUES = 2_000_000
CLIP = 10.0  # standard deviations


class Encoder(nn.Module):
    """Turns an observation into a *code*: its symbols, then its reals, then the values of its pictures.

    Codes are compact, so replay stores them. A network reads the symbols one-hot and the reals standardized.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor
    columns: Tensor

    def __init__(self, space: spaces.Space, normalize_images: bool = True) -> None:
        super().__init__()
        self.space, self.normalize_images = space, normalize_images
        leaves = list(_leaves(space))
        symbols = [(path, leaf) for path, leaf in leaves if not isinstance(leaf, spaces.Box)]
        pictures = [(path, leaf) for path, leaf in leaves if self._is_picture(leaf)]
        reals = [
            (p, leaf) for p, leaf in leaves if isinstance(leaf, spaces.Box) and not self._is_picture(leaf)
        ]
        self._leaves = [*symbols, *reals, *pictures]
        self._widths = [int(np.prod(leaf.shape)) for _, leaf in self._leaves]
        self.picture_shapes: list[tuple[int, ...]] = [leaf.shape for _, leaf in pictures]
        ranges = [symbol_ranges(leaf) for _, leaf in symbols]
        self.symbol_sizes = [int(size) for sizes, _ in ranges for size in sizes]
        self.n_symbols, self.n_reals = len(self.symbol_sizes), sum(box.low.size for _, box in reals)
        self.one_hot_size = sum(self.symbol_sizes)
        self.size = self.one_hot_size + self.n_reals
        if self.size > MAX_INPUTS:
            raise ValueError(f"the observation takes {self.size:,} inputs; the limit is {MAX_INPUTS:,}")
        if (n_pixels := sum(self._widths) - self.n_symbols - self.n_reals) > MAX_PIXEL_VALUES:
            raise ValueError(f"the pictures hold {n_pixels:,} values; the limit is {MAX_PIXEL_VALUES:,}")
        in_bytes = all(leaf.dtype == np.uint8 for _, leaf in pictures) and max([0, *self.symbol_sizes]) < 256
        self.dtype = np.uint8 if pictures and not reals and in_bytes else np.float32
        self.offsets = np.cumsum([0, *self.symbol_sizes])[:-1]
        self._starts = np.array([start for _, starts in ranges for start in starts], np.int64)
        self._shifted = bool(self._starts.any())
        # Probabilities and flags are left alone: standardizing would blow up the rare ones.
        unit = [inside for _, box in reals for inside in ((box.low >= 0) & (box.high <= 1)).ravel()]
        self.standardized = np.flatnonzero(np.logical_not(unit))
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(self.n_reals))
        self.register_buffer("variance", torch.ones(self.n_reals))
        # A copy, since `torch.export.save` fails on an empty view of an array.
        self.register_buffer("columns", torch.tensor(self.offsets), persistent=False)

    def _is_picture(self, space: spaces.Space) -> bool:
        return is_image_space(space, normalized_image=not self.normalize_images)

    def batch_size(self, observation: Any) -> int | None:
        """None for a single observation."""
        path, leaf = self._leaves[0]
        shape = np.shape(reduce(getitem, path, observation))
        return shape[0] if len(shape) > len(leaf.shape or ()) else None

    def codes(self, observation: Any, n: int) -> np.ndarray:
        """[n, K] from a batch of n observations, or from a single one with n = 1."""
        parts = [np.asarray(reduce(getitem, path, observation)) for path, _ in self._leaves]
        for index in range(
            -len(self.picture_shapes), 0
        ):  # SB3 trains on channels first, whatever the env has
            parts[index] = maybe_transpose(parts[index], self._leaves[index][1])
        joined = np.concatenate([part.reshape(n, -1) for part in parts], axis=1)
        if joined.shape[1] != sum(self._widths):
            raise ValueError(
                f"an observation has {joined.shape[1]} values; its space has {sum(self._widths)}"
            )
        if self._shifted:
            joined = np.hstack([joined[:, : self.n_symbols] - self._starts, joined[:, self.n_symbols :]])
        return joined.astype(self.dtype)

    def codes_of_tensors(self, observation: Any) -> Tensor:
        """`codes` for a batch of tensors, as SB3 hands them to a policy."""
        parts = (reduce(getitem, path, observation) for path, _ in self._leaves)
        joined = torch.cat(
            [p.reshape(-1, w).float() for p, w in zip(parts, self._widths, strict=True)], dim=1
        )
        return self._with_starts(joined, -1)

    def observations(self, codes: Tensor) -> Any:
        """The inverse of `codes_of_tensors`. Symbols are integers."""
        found = {}
        for (path, leaf), part in zip(
            self._leaves, self._with_starts(codes, 1).split(self._widths, 1), strict=True
        ):
            found[path] = (part if isinstance(leaf, spaces.Box) else part.long()).reshape(-1, *leaf.shape)
        return _assembled(self.space, found)

    def arrays(self, codes: np.ndarray) -> Any:
        """The inverse of `codes`."""
        return mapped(Tensor.numpy, self.observations(torch.as_tensor(codes)))

    def _with_starts(self, codes: Tensor, sign: int) -> Tensor:
        if not self._shifted:
            return codes
        starts = torch.tensor(self._starts, device=codes.device)
        return codes + sign * nn.functional.pad(starts, (0, codes.shape[1] - self.n_symbols))

    def check(self, codes: np.ndarray) -> None:
        """A symbol out of range would silently read as one of its neighbor's."""
        symbols = codes[..., : self.n_symbols]
        if ((symbols < 0) | (symbols >= self.symbol_sizes)).any() or not np.isfinite(codes).all():
            raise ValueError("an observation is not finite, or lies outside the observation space")

    def hot_columns(self, codes: Tensor) -> Tensor:
        """The one-hot column of each symbol of codes [N, K]."""
        return codes[:, : self.n_symbols].long() + self.columns

    def forward(self, codes: Tensor) -> Tensor:
        """The one-hot symbols and the standardized reals, [N, size], of codes [N, K]."""
        inputs = torch.zeros(len(codes), self.one_hot_size, device=codes.device)
        inputs = inputs.scatter_(1, self.hot_columns(codes), 1.0)
        if not self.n_reals:
            return inputs
        reals = (codes[:, self.n_symbols : self.n_symbols + self.n_reals] - self.mean) / self.deviation()
        return torch.cat([inputs, reals.clamp(-CLIP, CLIP)], dim=1)

    def pictures(self, codes: Tensor) -> list[Tensor]:
        """Each picture as [N, channels, height, width], in [0, 1] unless `normalize_images` is off."""
        parts = codes.split(self._widths, dim=1)[len(self._widths) - len(self.picture_shapes) :]
        found = [part.reshape(-1, *shape) for part, shape in zip(parts, self.picture_shapes, strict=True)]
        scale = 255.0 if self.normalize_images else 1.0
        return [(p if channels_first(p.shape[1:]) else p.permute(0, 3, 1, 2)) / scale for p in found]

    def deviation(self) -> Tensor:
        return (self.variance + 1e-8).sqrt()

    def update_moments(self, codes: np.ndarray) -> None:
        """Fold codes [N, K] into the running mean and variance."""
        columns = self.standardized
        if len(columns):
            batch = torch.as_tensor(codes[:, self.n_symbols + columns], device=self.mean.device)
            self.count += len(batch)
            share, shift = len(batch) / float(self.count), batch.mean(0) - self.mean[columns]
            old = self.variance[columns] + share * shift**2
            self.variance[columns] = (1 - share) * old + share * batch.var(0, correction=0)
            self.mean[columns] += share * shift


def channels_first(shape: tuple[int, ...]) -> bool:
    """As in SB3, the channels are the shortest axis."""
    return shape[0] == min(shape)


def _leaves(space: spaces.Space, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaves(part, (*path, key))
    elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        yield path, space
    else:
        raise ValueError(
            f"cannot read observation{''.join(f'[{key!r}]' for key in path)}, which is {space}; use a "
            "gymnasium.ObservationWrapper to leave it out, or to make it Discrete, MultiDiscrete, "
            "MultiBinary or Box"
        )


def _assembled(space: spaces.Space, leaves: dict[tuple, Tensor], path: tuple = ()) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assembled(part, leaves, (*path, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assembled(part, leaves, (*path, key)) for key, part in enumerate(space))
    return leaves[path]
