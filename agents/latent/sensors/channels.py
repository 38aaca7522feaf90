"""A *channel* is one number that is made from a row of readings, with the cells that it may fall into.

Given the state, channels are independent. The cells of all channels are numbered together, from 1.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

NO_READING = 0


class Channel(NamedTuple):
    """A column, less `slopes` times its `parents`, which takes out the noise that it shares with them.

    A channel that `stands_in` is the column itself, and is read only where one of the parents is missing.
    """

    column: int
    is_real: bool
    parents: np.ndarray
    slopes: np.ndarray
    stands_in: bool
    edges: np.ndarray  # between its cells; a real's first and last cells hold what lies beyond the log

    def values(self, readings: np.ndarray) -> np.ndarray:
        own, parents = readings[:, self.column], readings[:, self.parents]
        if self.stands_in:
            return np.where(np.isnan(parents).any(axis=1), own, np.nan)
        return own - parents @ self.slopes

    @property
    def bounds(self) -> np.ndarray:
        """The edges of a real, with nominal ends for its two open cells."""
        span = self.edges[-1] - self.edges[0]
        return np.concatenate([self.edges[:1] - span / 8, self.edges, self.edges[-1:] + span / 8])


def spans(channels: Sequence[Channel]) -> list[slice]:
    """The numbers of each channel's cells."""
    starts = accumulate((len(channel.edges) + 1 for channel in channels), initial=1)
    return [slice(start, stop) for start, stop in pairwise(starts)]


def n_cells(channels: Sequence[Channel]) -> int:
    return 1 + sum(len(channel.edges) + 1 for channel in channels)


def cells_of(channels: Sequence[Channel], readings: np.ndarray) -> np.ndarray:
    """[n, channels], from readings [n, columns]."""
    cells = np.empty((len(readings), len(channels)), np.uint32)
    for i, (channel, span) in enumerate(zip(channels, spans(channels), strict=True)):
        values = channel.values(readings)
        cells[:, i] = np.where(np.isnan(values), NO_READING, span.start + channel.edges.searchsorted(values))
    return cells


def log_densities_in_cells(channels: Sequence[Channel], readings: np.ndarray) -> np.ndarray:
    """For each row. Added to the log-probability of its cells, it gives the log-density of its readings."""
    total = np.zeros(len(readings))
    for channel in channels:
        if channel.is_real:
            values, edges = channel.values(readings), channel.edges
            width = np.diff(channel.bounds)[edges.searchsorted(values)]
            beyond = np.abs(values - values.clip(edges[0], edges[-1]))  # an open cell has a Pareto tail
            total -= np.nan_to_num(np.log(width) + 2 * np.log1p(beyond / width))
    return total
