"""A condition's tables, drawn toward those of all conditions together as far as held-out steps ask.

The tables of several conditions are *stacked* along their first axes, so that inference sees only more
actions, events and openings. The rows of `sensors` for first readings come last.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from agents.latent.corpus import Corpus
from agents.latent.events import Events
from agents.latent.parameters import Factors
from agents.latent.sensors.channels import spans
from agents.latent.sensors.emission import DETAIL_COST, Smoothing

# The weight of one of a condition's own counts, where the pooled table weighs 1. With 0, it has no say.
WEIGHTS, FIRST_WEIGHT = np.array([0, 0.003, 0.02, 0.15, 1]), 0.02
BY_GAP, BY_GROUP = 0, 1


def unstacked(tables: Factors, n: int) -> Factors:
    """With a leading axis for the `n` conditions."""
    *others, sensors = tables
    after = sensors[:-n].reshape(n, -1, *sensors.shape[1:])
    parted = [table.reshape(n, len(table) // n, *table.shape[1:]) for table in others]
    return Factors._make([*parted, np.concatenate([after, sensors[-n:, None]], axis=1)])


def stacked(tables: Factors) -> Factors:
    *others, sensors = tables
    return Factors._make([*map(np.concatenate, others), np.concatenate([*sensors[:, :-1], sensors[:, -1]])])


def pooled(counts: Factors, n: int) -> Factors:
    return counts if n == 1 else Factors._make(table.sum(axis=0) for table in unstacked(counts, n))


def repeated(tables: Factors, n: int) -> Factors:
    return stacked(Factors._make(np.broadcast_to(table, (n, *table.shape)) for table in tables))


def first_weights(corpus: Corpus) -> np.ndarray:
    """[2, parts], by gap class and by group. A part is the start, an action's table, or a sensor."""
    return np.full((2, 1 + 3 * corpus.n_actions + len(corpus.episodes.columns)), FIRST_WEIGHT)


def conditioned(
    average: Factors, counts: Factors, corpus: Corpus, smoothings: Sequence[Smoothing], weights: np.ndarray
) -> Factors:
    """The stacked tables, from stacked `counts` and the tables of their sum."""
    n = corpus.conditions.size
    tables = Factors._make(np.repeat(table[None], n, axis=0) for table in average)
    for part in _parts(average, counts, corpus, smoothings):
        probabilities = part.estimate(weights).reshape(n, *part.counts.shape[2:])
        if isinstance(part.place, slice):
            tables.sensors[:, :, part.place] = np.log(probabilities)
        else:
            getattr(tables, part.place)[:] = probabilities
    return stacked(tables)


def best_weights(
    average: Factors, counts: Factors, unseen: Factors, corpus: Corpus, smoothings: Sequence[Smoothing]
) -> np.ndarray:
    """Those under which the held-out counts are the most likely."""
    weights, conditions = 0 * first_weights(corpus), corpus.conditions
    parts, held_out = (_parts(average, each, corpus, smoothings) for each in (counts, unseen))
    for part, test in zip(parts, held_out, strict=True):
        own = np.unique(part.owners)
        owners = np.broadcast_to(part.owners, test.counts.shape).ravel()
        for level in [BY_GAP] * (conditions.n_gaps > 1) + [BY_GROUP] * (conditions.n_groups > 1):
            scores = []
            for weight in WEIGHTS:
                weights[level, own] = weight
                logs = test.counts * np.log(part.estimate(weights) + 1e-30)
                scores.append(np.bincount(owners, logs.ravel())[own] - DETAIL_COST * (weight > 0))
            weights[level, own] = WEIGHTS[np.argmax(scores, axis=0)]
    return weights


def senses_groups(weights: np.ndarray | None, corpus: Corpus) -> bool:
    """Whether some sensor of categories differs by group."""
    return weights is not None and bool(weights[BY_GROUP, 1 + 3 * corpus.n_actions :].any())


class _Part(NamedTuple):
    place: str | slice  # a table's name, or a sensor's cells
    counts: np.ndarray  # [gap class, group, ...]
    average: np.ndarray
    owners: np.ndarray  # for each entry, which of the weights it has
    totals: Callable[[np.ndarray], np.ndarray]  # of the distribution that each count belongs to
    depends_on_gap: bool

    def estimate(self, weights: np.ndarray) -> np.ndarray:
        by_gap, by_group = weights[:, self.owners]
        if self.depends_on_gap:
            prior = self._drawn(self.counts.sum(axis=1, keepdims=True), self.average, by_gap)
            return self._drawn(self.counts, prior, by_group)
        own = self._drawn(self.counts.sum(axis=0, keepdims=True), self.average, by_group)
        return np.broadcast_to(own, self.counts.shape)

    def _drawn(self, counts: np.ndarray, prior: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return (weight * counts + prior) / (weight * self.totals(counts) + 1)


def _parts(
    average: Factors, counts: Factors, corpus: Corpus, smoothings: Sequence[Smoothing]
) -> Iterator[_Part]:
    """Real sensors are no part, since context shifts them."""
    conditions, n_actions = corpus.conditions, corpus.n_actions
    start, transition, emission, reward, sensors = (
        table.reshape(conditions.n_gaps, conditions.n_groups, *table.shape[1:])
        for table in unstacked(counts, conditions.size)
    )
    over_states, over_symbols = (partial(np.sum, axis=axis, keepdims=True) for axis in (-1, -2))
    actions = np.arange(n_actions)[:, None, None]
    yield _Part("start", start, average.start, np.array(0), over_states, False)
    yield _Part("transition", transition, average.transition, 1 + actions, over_states, True)
    yield _Part("emission", emission, average.emission, 1 + n_actions + actions, over_symbols, True)
    owners = 1 + 2 * n_actions + corpus.events.action[:, None]
    yield _Part("reward", reward, average.reward, owners, partial(_over_classes, corpus.events), True)
    for channel, span, smoothing in zip(corpus.channels, spans(corpus.channels), smoothings, strict=True):
        if not channel.is_real:
            own, table = sensors[:, :, :, span], np.exp(average.sensors[:, span])
            if smoothing.sharing is None:
                own, table = own.sum(axis=2, keepdims=True), table[:1]
            yield _Part(span, own, table, np.array(1 + 3 * n_actions + channel.column), over_symbols, False)


def _over_classes(events: Events, counts: np.ndarray) -> np.ndarray:
    """The events are sorted, so those of one action and symbol are neighbors."""
    is_new = (np.diff(events.action, prepend=-1) != 0) | (np.diff(events.symbol, prepend=-1) != 0)
    return np.add.reduceat(counts, np.flatnonzero(is_new), axis=-2)[..., is_new.cumsum() - 1, :]
