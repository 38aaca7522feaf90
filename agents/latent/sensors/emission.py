"""From the counts of cells to their likelihoods, with as much detail as held-out steps support.

Counts and likelihoods are [context, cell, K]. A context is the action before the reading, or last, a start.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import vq

from agents.latent.sensors.channels import NO_READING, Channel, spans
from agents.latent.sensors.shapes import SHAPES

SHARINGS = (3.0, 100.0)
DETAIL_COST = 3.0  # the held-out log-likelihood that each step toward more detail must earn, in nats
GROUPS_FOR_A_STATE, MOST_GROUPS, DRAWS_FOR_A_GROUP, GROUPING_PASSES = 6, 32, 150, 8


class Smoothing(NamedTuple):
    """How one channel's counts become probabilities."""

    shape: str
    by_state: bool = True
    sharing: float | None = None  # the counts that draw each context toward all; None makes them one

    @classmethod
    def first(cls, channel: Channel) -> Smoothing:
        return cls("smooth" if channel.is_real else "table")

    def chances(self, counts: np.ndarray, channel: Channel) -> np.ndarray:
        shape, pooled = SHAPES[self.shape], counts.sum(axis=0)
        shared = shape(pooled if self.by_state else pooled.sum(axis=1, keepdims=True), channel)
        if self.sharing is None:
            return shared
        own = np.stack(np.split(shape(np.hstack([*counts]), channel), len(counts), axis=1))
        sizes = counts.sum(axis=1, keepdims=True)
        return (sizes * own + self.sharing * shared) / (sizes + self.sharing)


def log_chances(
    counts: np.ndarray, channels: Sequence[Channel], smoothings: Sequence[Smoothing]
) -> np.ndarray:
    table = np.zeros(counts.shape, np.float32)
    for channel, span, smoothing in zip(channels, spans(channels), smoothings, strict=True):
        table[:, span] = np.log(smoothing.chances(counts[:, span], channel))
    return table


def best_smoothings(
    counts: np.ndarray, unseen: np.ndarray, channels: Sequence[Channel], by_action: bool
) -> tuple[Smoothing, ...]:
    """For each channel, the one under which the held-out counts are the most likely."""

    def best(channel: Channel, span: slice) -> Smoothing:
        def worth(smoothing: Smoothing) -> float:
            detail = smoothing.by_state + (smoothing.sharing is not None)
            chances = smoothing.chances(counts[:, span], channel)
            return (unseen[:, span] * np.log(chances)).sum() - DETAIL_COST * detail

        details = [(False, None), (True, None), *((True, sharing) for sharing in SHARINGS if by_action)]
        shapes = SHAPES if channel.is_real else ["table"]
        return max((Smoothing(shape, *detail) for shape in shapes for detail in details), key=worth)

    return tuple(map(best, channels, spans(channels)))


def tilted(counts: np.ndarray, channels: Sequence[Channel], rng: np.random.Generator) -> np.ndarray:
    """Counts for twins k and K + k, of which one has more of a channel's low cells, and one of its high."""
    shares = np.full(counts.shape[1:], 0.5)
    for span in spans(channels):
        own = counts[:, span].sum(axis=0) + 1e-9
        ranks = (own.cumsum(axis=0) - own / 2) / own.sum(axis=0)
        shares[span] += rng.uniform(-1, 1, own.shape[1]) * (ranks - 0.5)
    return np.concatenate([counts * shares, counts * (1 - shares)], axis=2)


class RowSampler:
    """Draws an index from each of some rows of a table of chances."""

    def __init__(self, chances: np.ndarray) -> None:
        totals = chances.reshape(-1, chances.shape[-1]).cumsum(axis=1, dtype=float)
        self._width = chances.shape[-1]
        self._stacked = (totals / totals[:, -1:] + np.arange(len(totals))[:, None]).ravel()

    def __call__(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.at(rows, rng.random(len(rows)))

    def at(self, rows: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        found = self._stacked.searchsorted(rows + uniforms, "right")
        return (found - rows * self._width).clip(max=self._width - 1)


class CellSampler:
    """Draws the cells of some rows, context * K + state. Each lacks what some row of `gaps` lacks."""

    def __init__(self, table: np.ndarray, channels: Sequence[Channel], gaps: np.ndarray) -> None:
        self._gaps = gaps
        self._samplers = [
            (span.start, RowSampler(np.exp(table[:, span].swapaxes(1, 2)))) for span in spans(channels)
        ]

    def __call__(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        cells = np.empty((len(rows), len(self._samplers)), np.uint32)
        for i, (first, sampler) in enumerate(self._samplers):
            cells[:, i] = first + sampler(rows, rng)
        cells[self._gaps[rng.integers(len(self._gaps), size=len(rows))]] = NO_READING
        return cells


def likelihoods(table: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """[n, K], from one context's `table`. Each row is scaled to a sum of 1."""
    logs = sum((table[column] for column in cells.T), np.zeros((len(cells), table.shape[1])))
    scaled = np.exp(logs - logs.max(axis=1, keepdims=True))
    return scaled / scaled.sum(axis=1, keepdims=True)


def grouped(
    table: np.ndarray, channels: Sequence[Channel], gaps: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The chances [context, group, K] of a few groups of readings that say about the same of the state.

    A planner needs few observations. The groups come from k-means on the likelihoods of drawn readings.
    """
    n_states = table.shape[2]
    if not channels or n_states == 1:
        return np.ones((len(table), 1, n_states), np.float32)
    n_groups = max(min(GROUPS_FOR_A_STATE * n_states, MOST_GROUPS), n_states)

    def groups(context: np.ndarray) -> np.ndarray:
        states = np.arange(n_groups * DRAWS_FOR_A_GROUP // n_states * n_states) % n_states
        evidence = likelihoods(context, CellSampler(context[None], channels, gaps)(states, rng))
        points = np.sqrt(evidence)
        centers = points[:n_groups]
        for _ in range(GROUPING_PASSES):
            members = vq(points, centers)[0] == np.arange(n_groups)[:, None]
            centers = members @ points / members.sum(axis=1, keepdims=True).clip(min=1)
        # Every draw counts for every state, by its importance weight, so sampling adds no false evidence.
        weights = (members @ evidence)[
            np.argsort(centers @ np.arange(n_states) / (centers.sum(axis=1) + 1e-9))
        ]
        return (weights + 1e-6) / (weights + 1e-6).sum(axis=0)

    shared = (table == table[0]).all()
    return np.array([groups(table[0])] * len(table) if shared else [*map(groups, table)], np.float32)
