"""Which columns of context matter, and whether the time between steps does. Held-out pieces decide."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from agents.latent.conditions import Conditions, Shift, Split
from agents.latent.corpus import Corpus, Pieces, standard_error
from agents.latent.episodes import Column, Episodes
from agents.latent.parameters import Factors
from agents.latent.pooling import pooled
from agents.latent.training import Trainer

COLUMN_COST = 4.0  # the held-out log-likelihood that a column must earn, in nats, beyond a standard error
N_BINS, N_KNOTS = (2, 4, 8), (2, 5)
MOST_CATEGORIES, MOST_GROUPS = 12, 24
MOST_SHIFTED_CATEGORIES, MOST_ROWS, FEW_ROWS = 100, 30_000, 20
MOST_ENTRIES = 4_000_000  # in the transitions and the emissions of all conditions
EM_STEPS = 3


def typical_context(episodes: Episodes) -> np.ndarray:
    table = pd.DataFrame(episodes.all_context)
    typical = [
        table[i].median() if column.categories is None else table[i].mode().min()
        for i, column in enumerate(episodes.context_columns)
    ]
    return np.nan_to_num(np.array(typical, float))


def choose_conditions(trainer: Trainer, counts: Factors) -> tuple[Trainer, Factors]:
    """The groups and the gap classes, by forward selection from none."""
    corpus, counts = trainer.corpus.unconditioned, pooled(counts, trainer.corpus.conditions.size)
    best = _trained(trainer, counts, corpus)
    candidates = [*_candidates(corpus)]
    while candidates:
        now, tried = best[0].corpus.conditions, []
        for candidate in candidates:
            if _is_affordable(conditions := _joined(now, candidate), counts):
                result = _trained(trainer, counts, corpus.with_conditions(conditions))
                gains = result[2] - best[2]
                # More conditions must earn their keep, so that the fewest that will do are chosen.
                if (gain := gains.sum() - COLUMN_COST) > standard_error(gains):
                    tried.append((gain - conditions.size / now.size, candidate, result))
        if not tried:
            break
        _, chosen, best = max(tried, key=lambda each: each[0])
        candidates = [each for _, each, _ in tried if _subject(each) != _subject(chosen)]
    return best[0], best[1]


def choose_shifts(corpus: Corpus, states: np.ndarray) -> tuple[Shift, ...]:
    """For each real sensor, what the context adds within a state. `states` has that of each row."""
    episodes, conditions = corpus.episodes, corpus.conditions
    readings, context = episodes.all_readings, episodes.all_context
    (training, _), (held_out, owners) = _some_rows(corpus.training), _some_rows(corpus.held_out)
    rows, is_held_out = (
        np.append(training, held_out),
        np.arange(len(training) + len(held_out)) >= len(training),
    )
    bases = [
        (i, knots, _hats(conditions.filled(context[rows], i), knots))
        for i, column in enumerate(episodes.context_columns)
        for knots in _knots(column, conditions.filled(context[rows], i))
    ]
    shifts: list[Shift] = []
    for sensor, column in enumerate(episodes.columns):
        known = ~np.isnan(values := readings[rows, sensor])
        if (
            column.categories is None
            and min((known & is_held_out).sum(), (known & ~is_held_out).sum()) > FEW_ROWS
        ):
            regression = _Regression(
                values[known], states[rows][known], is_held_out[known], owners[known[is_held_out]]
            )
            shifts += regression.shifts(sensor, [(i, knots, hats[known]) for i, knots, hats in bases])
    return tuple(shifts)


class _Regression:
    """Of one sensor on the context, with a mean for each state."""

    def __init__(
        self, values: np.ndarray, states: np.ndarray, is_held_out: np.ndarray, owners: np.ndarray
    ) -> None:
        self._states, self._is_held_out, self._owners = states, is_held_out, owners
        self._resolution = max(np.diff(np.unique(values)).min(initial=np.ptp(values)), 1e-6 * values.std())
        self._values = self._centered(values.clip(*np.quantile(values, [0.001, 0.999]))[:, None])[:, 0]

    def shifts(self, sensor: int, bases: list[tuple[int, np.ndarray, np.ndarray]]) -> list[Shift]:
        """By forward selection among `bases`: a column, its knots, and its hat functions at each row."""
        chosen: list[tuple[int, np.ndarray, np.ndarray]] = []
        candidates = [(i, knots, self._centered(hats)) for i, knots, hats in bases]
        errors = self._values[self._is_held_out] ** 2
        while candidates:
            tried = []
            for candidate in candidates:
                design = np.hstack([hats for _, _, hats in (*chosen, candidate)])
                predicted = design @ self._solved(design, ~self._is_held_out)
                new = (self._values - predicted)[self._is_held_out] ** 2
                gains = np.bincount(self._owners, errors - new) / (2 * errors.mean() + 1e-300)
                if gains.sum() > COLUMN_COST + standard_error(gains):
                    tried.append((gains.sum() - len(candidate[1]), candidate, new))
            if not tried:
                break
            _, best, errors = max(tried, key=lambda each: each[0])
            chosen.append(best)
            candidates = [each for _, each, _ in tried if each[0] != best[0]]
        if not chosen:
            return []
        effects = self._solved(np.hstack([hats for _, _, hats in chosen]), slice(None))
        parts = np.split(effects, np.cumsum([len(knots) for _, knots, _ in chosen])[:-1])
        return [
            Shift(i, sensor, knots, part, self._resolution)
            for (i, knots, _), part in zip(chosen, parts, strict=True)
        ]

    def _solved(self, design: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """The ridge keeps a rare category's effect small, and the effects centered on 0."""
        own = design[rows]
        return np.linalg.solve(own.T @ own + np.eye(own.shape[1]), own.T @ self._values[rows])

    def _centered(self, table: np.ndarray) -> np.ndarray:
        return table - pd.DataFrame(table).groupby(self._states).transform("mean").to_numpy()


def _trained(trainer: Trainer, counts: Factors, corpus: Corpus) -> tuple[Trainer, Factors, np.ndarray]:
    """From pooled `counts`. Every choice gets the same steps of EM, so that their scores compare."""
    trainer = replace(trainer, corpus=corpus, weights=None)
    counts = trainer.spread(counts)
    for _ in range(EM_STEPS):
        counts = trainer.step(counts)
    trainer = trainer.with_tuned_weights(counts)
    counts = trainer.step(trainer.step(counts))
    return trainer, counts, trainer.scores(counts)


def _candidates(corpus: Corpus) -> Iterator[Split | np.ndarray]:
    """Splits of the context, and edges between gap classes."""
    episodes = corpus.episodes
    context = episodes.all_context[episodes.rows_before]
    for i, column in enumerate(episodes.context_columns):
        values = corpus.conditions.filled(context, i)
        if column.categories is None:
            yield from (Split(i, edges, np.arange(len(edges) + 1)) for edges in _binnings(values))
        elif np.ptp(values) > 0:
            frequencies = np.bincount(values.astype(int), minlength=len(column.categories))
            ranks = np.argsort(np.argsort(-frequencies, kind="stable"))
            bins = ranks.clip(max=min(MOST_CATEGORIES, int((frequencies > 0).sum())) - 1)
            yield Split(i, np.arange(len(bins) - 1) + 0.5, bins)
    yield from _binnings(episodes.durations)


def _binnings(values: np.ndarray) -> Iterator[np.ndarray]:
    """Edges at quantiles. Each lies between two values that occur."""
    distinct = np.unique(values)
    for n in N_BINS:
        below = distinct.searchsorted(np.quantile(values, np.arange(1, n) / n, method="lower"))
        places = (
            np.unique(below.clip(max=len(distinct) - 2))
            if len(distinct) > n
            else np.arange(len(distinct) - 1)
        )
        if len(places):
            yield (distinct[places] + distinct[places + 1]) / 2
        if len(distinct) <= n:
            return


def _joined(conditions: Conditions, candidate: Split | np.ndarray) -> Conditions:
    if isinstance(candidate, Split):
        return conditions._replace(splits=(*conditions.splits, candidate))
    return conditions._replace(gap_edges=candidate)


def _subject(candidate: Split | np.ndarray) -> int | None:
    return candidate.column if isinstance(candidate, Split) else None


def _is_affordable(conditions: Conditions, counts: Factors) -> bool:
    entries = conditions.size * (counts.transition.size + counts.emission.size)
    return conditions.n_groups <= MOST_GROUPS and entries <= MOST_ENTRIES


def _some_rows(pieces: Pieces) -> tuple[np.ndarray, np.ndarray]:
    """Of `all_readings`, and the piece of each."""
    numbers = np.arange(len(pieces.begin))
    rows, owners = np.append(pieces.steps, pieces.opening_row), np.append(pieces.owners, numbers)
    kept = np.linspace(0, len(rows) - 1, min(len(rows), MOST_ROWS)).astype(int)
    return rows[kept], owners[kept]


def _knots(column: Column, values: np.ndarray) -> list[np.ndarray]:
    if np.ptp(values) == 0:
        return []
    if column.categories is None:
        return [np.unique(np.quantile(values, np.linspace(0, 1, n))) for n in N_KNOTS]
    return [np.arange(len(column.categories), dtype=float)] * (
        len(column.categories) <= MOST_SHIFTED_CATEGORIES
    )


def _hats(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """[rows, knots]: the weight of each knot's effect."""
    return np.column_stack([np.interp(values, knots, unit) for unit in np.eye(len(knots))])
