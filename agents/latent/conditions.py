"""How what is known of a step, its context and the time that it took, enters a model.

Context shifts the real sensors, and sorts the steps into *groups*. The time that a step took falls into one
of a few *gap classes*. A group and a gap class together are a *condition*, which has tables of its own.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from agents.latent.episodes import Episodes


class Shift(NamedTuple):
    """What one column of context adds to one sensor: `effects` at the `knots`, and a line between them.

    It is rounded to the sensor's `resolution`, or a shifted reading's decimals would tell the context.
    """

    column: int
    sensor: int
    knots: np.ndarray
    effects: np.ndarray
    resolution: float


class Split(NamedTuple):
    """One column of context as a few bins. `bins` has that of each interval between the `edges`."""

    column: int
    edges: np.ndarray
    bins: np.ndarray

    @property
    def n_bins(self) -> int:
        return int(self.bins.max()) + 1


class Conditions(NamedTuple):
    """By default there is one condition, and nothing is shifted."""

    typical: np.ndarray = np.zeros(0)  # for each column of context, what stands in for a missing value
    shifts: tuple[Shift, ...] = ()
    splits: tuple[Split, ...] = ()
    gap_edges: np.ndarray = np.zeros(0)

    @classmethod
    def restore(cls, stored: list) -> Conditions:
        """From the plain lists that a file gives back."""
        typical, shifts, splits, gap_edges = stored
        return cls(typical, tuple(map(Shift._make, shifts)), tuple(map(Split._make, splits)), gap_edges)

    @property
    def n_groups(self) -> int:
        return math.prod(split.n_bins for split in self.splits)

    @property
    def n_gaps(self) -> int:
        return len(self.gap_edges) + 1

    @property
    def size(self) -> int:
        return self.n_groups * self.n_gaps

    @property
    def columns(self) -> list[int]:
        """Those of the context that matter."""
        return sorted({each.column for each in self.shifts} | {each.column for each in self.splits})

    def filled(self, context: np.ndarray, column: int) -> np.ndarray:
        return np.nan_to_num(context[:, column], nan=self.typical[column])

    def groups(self, context: np.ndarray) -> np.ndarray:
        groups = np.zeros(len(context), np.int64)
        for split in self.splits:
            groups = (
                groups * split.n_bins
                + split.bins[split.edges.searchsorted(self.filled(context, split.column))]
            )
        return groups

    def numbers(self, groups: np.ndarray, durations: np.ndarray) -> np.ndarray:
        """The condition of some steps. The first conditions are the groups in the first gap class."""
        return self.gap_edges.searchsorted(durations) * self.n_groups + groups

    def offsets(self, context: np.ndarray, n_sensors: int) -> np.ndarray:
        """[rows, sensors]"""
        offsets = np.zeros((len(context), n_sensors))
        for column, sensor, knots, effects, resolution in self.shifts:
            added = np.interp(self.filled(context, column), knots, effects)
            offsets[:, sensor] += resolution * np.round(added / resolution)
        return offsets

    def of_steps(self, episodes: Episodes) -> np.ndarray:
        """A step has the context that was known when its action was chosen."""
        if self.size == 1:
            return np.zeros(episodes.n_steps, np.int64)
        return self.numbers(self.groups(episodes.all_context[episodes.rows_before]), episodes.durations)

    def adjusted(self, episodes: Episodes) -> np.ndarray:
        """`all_readings`, less what the context adds."""
        if not self.shifts:
            return episodes.all_readings
        readings = episodes.all_readings - self.offsets(episodes.all_context, len(episodes.columns))
        for sensor, resolution in {shift.sensor: shift.resolution for shift in self.shifts}.items():
            readings[:, sensor] = readings[:, sensor].round(
                3 - int(np.log10(resolution))
            )  # equal values stay equal
        return readings
