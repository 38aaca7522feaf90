"""A policy's return by the weighted doubly robust estimate (Thomas and Brunskill, 2016).

It follows the policy along the logged episodes themselves, and uses neither the fit's transitions nor its
rewards. Values come from a regression on the belief, and importance weights correct them wherever the
operator did as the policy would. The estimate is right if either those values or the propensities are.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, ndtri

from agents.latent.advice.actors import BatchActor, Situation, Taken, first_situation
from agents.latent.advice.interval import Interval
from agents.latent.advice.logged import TOLERANCE, piece_times
from agents.latent.advice.study import Study
from agents.latent.scoring import Reader, as_columns

MOST_STEPS, MOST_FITTED = 50_000, 20_000  # that are followed, and that the operator's policy is fitted to
MOST_CATEGORIES, MOST_BACKUPS = 16, 1000
LEAST_PROPENSITY = 0.01  # that is fitted
REACTING_SHARE = 0.15  # of the actions' entropy; a regression explains less of random ones
MEMORIES = 0.5, 0.9  # the share of a running mean that each step keeps


class DoublyRobust:
    def __init__(self, study: Study) -> None:
        self._study, self._episodes = study, study.episodes
        order = study.rng("check").permutation(len(study.starts.begin))
        self._pieces = pieces = study.starts.take(order).first(MOST_STEPS)
        self._starts, self._steps, self._owners = order[: len(pieces.begin)], pieces.steps, pieces.owners
        self._places = self._steps - pieces.begin[self._owners]
        reader, conditions = Reader(study.model, self._episodes, pieces), study.model.conditions
        context = self._episodes.all_context
        self._beliefs = reader.beliefs_before()
        self._before = _by_group(
            self._beliefs,
            conditions.groups(context[self._episodes.rows_before[self._steps]]),
            conditions.n_groups,
        )
        self._after = _by_group(
            reader.beliefs_after(), conditions.groups(context[self._steps]), conditions.n_groups
        )

    def estimate(self, actor: BatchActor) -> Interval:
        study, episodes, steps, places = self._study, self._episodes, self._steps, self._places
        chosen, next_chosen = self._choices(actor)
        agrees, times = chosen == episodes.actions[steps], piece_times(episodes, self._pieces)
        values, next_values = self._values(chosen, next_chosen, times, agrees)
        surprises = episodes.rewards[steps] + next_values - values
        noise = np.mean(surprises[agrees] ** 2) if agrees.sum() > 1 else episodes.rewards.var()

        first = values[places == 0]
        mean, variance = first.mean(), first.var() / len(first)
        is_over = episodes.endings[steps] | (times + episodes.durations[steps] + TOLERANCE >= study.horizon)
        ratios, discounts = agrees / self._propensities, study.discount**times
        weights, finished, growths = np.full(len(first), 1 / len(first)), 0.0, np.zeros(len(self._by_place))
        for place, at in enumerate(self._by_place):
            owners = self._owners[at]
            before = weights[owners].sum() + finished
            weights[owners] *= ratios[at]
            if (total := weights[owners].sum() + finished) == 0:
                break
            weights[owners] /= total
            terms, growths[place] = weights[owners] * discounts[at], total / before
            mean += terms @ surprises[at]
            variance += max(terms**2 @ surprises[at] ** 2, noise * (terms**2).sum())
            finished = finished / total + weights[owners[is_over[at]]].sum()
        margin = ndtri(0.95) * (variance**0.5 + self._unfollowed_error(growths.cumprod(), times))
        return Interval(*np.clip([mean - margin, mean, mean + margin], *study.unknown.bounds).tolist())

    def _unfollowed_error(self, mean_weights: np.ndarray, times: np.ndarray) -> float:
        """The mean weight at a step is the share of the policy's episodes that logged ones stand for.

        Nothing corrects the values for the rest, so all its rewards may be off by a standard deviation.
        """
        study, episodes = self._study, self._episodes
        lost = -np.diff(np.minimum.accumulate(np.append(1, mean_weights)))
        stakes = study.unknown.stakes(study.weights)
        units = [min(int(times[at].mean()), len(stakes) - 1) for at in self._by_place]
        return float(lost @ stakes[units] * episodes.rewards.std() / episodes.durations.mean())

    @cached_property
    def _by_place(self) -> list[np.ndarray]:
        """Where the first step of each piece is, then the second, and so on."""
        return np.split(np.argsort(self._places, kind="stable"), np.bincount(self._places).cumsum()[:-1])

    def _choices(self, actor: BatchActor) -> tuple[np.ndarray, np.ndarray]:
        """What it would do before each logged step, and after it."""
        episodes, corpus = self._episodes, self._study.corpus
        context, endings, durations = episodes.all_context, episodes.endings, episodes.durations
        times = episodes.clock_times + durations * (episodes.clock.unit if episodes.clock else 1)
        following = np.arange(episodes.n_steps) + np.append(episodes.times[1:] > 0, False)
        first = actor.start(first_situation(self._study, self._starts))
        after = episodes.actions[self._steps]
        for at in self._by_place:
            is_read = (following[self._steps[at]] > self._steps[at]) | self._ends_with_readings[
                self._owners[at]
            ]
            if len(at := at[~endings[self._steps[at]] & is_read]):
                steps = self._steps[at]
                taken = Taken(
                    episodes.actions[steps],
                    corpus.steps[steps].astype(np.int64),
                    episodes.rewards[steps],
                    corpus.step_conditions[steps],
                )
                known = context[steps], episodes.allowed[following[steps]], times[steps]
                after[at] = actor.step(
                    taken, Situation(self._owners[at], episodes.observations[steps], steps, *known)
                )
        return np.where(self._places == 0, first[self._owners], np.roll(after, 1)), after

    @cached_property
    def _ends_with_readings(self) -> np.ndarray:
        """A log may stop at an action, and a rule need not expect a row with nothing in it."""
        readings = self._episodes.readings[self._pieces.end - 1]
        return ~np.isnan(readings).all(axis=1) | (readings.shape[1] == 0)

    def _values(
        self, chosen: np.ndarray, next_chosen: np.ndarray, times: np.ndarray, agrees: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fitted Q evaluation: the value of the chosen action before each step, and discounted, after it."""
        study, episodes, steps = self._study, self._episodes, self._steps
        durations, rewards, actions = (
            episodes.durations[steps],
            episodes.rewards[steps],
            episodes.actions[steps],
        )
        discounts = ~episodes.endings[steps] * study.discount**durations
        pace = durations[agrees].mean() if agrees.any() else durations.mean()
        n_backups = min(int(np.ceil(len(study.weights) / pace - TOLERANCE)), MOST_BACKUPS)
        weights = np.zeros((n_backups + 1, study.corpus.n_actions, self._before.shape[1]), np.float32)
        rows = [np.flatnonzero(actions == action) for action in range(study.corpus.n_actions)]
        solvers = [
            np.linalg.solve(x.T @ x + 0.1 * np.eye(x.shape[1]), x.T)
            for x in (self._before[own] for own in rows)
        ]
        for n in range(1, n_backups + 1):
            targets = rewards + discounts * np.einsum("nf,nf->n", self._after, weights[n - 1, next_chosen])
            for action, (own, solver) in enumerate(zip(rows, solvers, strict=True)):
                usual = targets[own].mean() if len(own) else targets.mean()
                weights[n, action] = (usual + solver @ (targets[own] - usual)).clip(
                    targets.min(), targets.max()
                )

        def value(features: np.ndarray, choices: np.ndarray, when: np.ndarray) -> np.ndarray:
            left = np.ceil((study.horizon - when) / pace - TOLERANCE).clip(0, n_backups).astype(int)
            return np.einsum("nf,nf->n", features, weights[left, choices]).astype(float)

        return value(self._before, chosen, times), discounts * value(
            self._after, next_chosen, times + durations
        )

    @cached_property
    def _propensities(self) -> np.ndarray:
        """The log's own, or a logistic regression's on the belief, and on recent rows and actions."""
        episodes, steps = self._episodes, self._steps
        if episodes.propensities is not None:
            return episodes.propensities[steps]
        (columns, readings), rows = as_columns(episodes), episodes.rows_before[steps]
        known = np.hstack([readings[rows], episodes.all_context[rows]]).T
        features = []
        for column, values in zip(columns + episodes.context_columns, known, strict=True):
            features.append(_standardized(values) if column.categories is None else _indicators(values))
        latest = np.hstack([*features, self._last_actions], dtype=np.float32)
        history = [
            self._beliefs,
            np.ones_like(latest[:, :1]),
            latest,
            *(self._faded(latest, x) for x in MEMORIES),
        ]
        return self._fitted_propensities(np.hstack(history))

    @cached_property
    def operator_reacts(self) -> bool:
        """Whether what the operator saw explains much more of their actions than their last action does."""
        habits = np.hstack([self._last_actions, np.ones((len(self._steps), 1))])
        surprise, blind = (
            -np.log(each).mean() for each in (self._propensities, self._fitted_propensities(habits))
        )
        return bool(blind - surprise > REACTING_SHARE * blind + 0.01)

    @cached_property
    def _last_actions(self) -> np.ndarray:
        episodes, steps = self._episodes, self._steps
        last = np.where(episodes.times[steps] > 0, episodes.actions[steps - 1], -1)
        return last[:, None] == np.arange(len(episodes.action_names))

    def _fitted_propensities(self, features: np.ndarray) -> np.ndarray:
        episodes, steps = self._episodes, self._steps
        barred = np.where(episodes.allowed[steps], 0, -1e4)
        return _logistic(features, barred, episodes.actions[steps]).clip(min=LEAST_PROPENSITY)

    def _faded(self, features: np.ndarray, memory: float) -> np.ndarray:
        """Their running means along each piece."""
        means = features.copy()
        for at in self._by_place[1:]:
            means[at] += memory * (means[at - 1] - means[at])
        return means


def _logistic(features: np.ndarray, offsets: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The fitted probability of each label."""
    x, shape = features[:MOST_FITTED], (features.shape[1], offsets.shape[1])
    wanted = labels[:MOST_FITTED, None] == np.arange(shape[1])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(x @ weights.reshape(shape) + offsets[:MOST_FITTED], axis=1)
        gradient = (x.T @ (np.exp(logs) - wanted)).ravel() + 0.3 * weights
        return 0.15 * weights @ weights - logs[wanted].sum(), gradient

    weights = minimize(loss, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", options={"maxiter": 60}).x
    return np.exp(
        log_softmax(features @ weights.reshape(shape) + offsets, axis=1)[np.arange(len(labels)), labels]
    )


def _by_group(beliefs: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    return (np.eye(n_groups, dtype=np.float32)[groups, :, None] * beliefs[:, None]).reshape(len(beliefs), -1)


def _standardized(values: np.ndarray) -> np.ndarray:
    """With its square."""
    if not len(known := values[~np.isnan(values)]):
        return np.zeros((len(values), 0))
    scores = np.nan_to_num((values - known.mean()) / (known.std() or 1)).clip(-4, 4)
    return np.column_stack([scores, scores**2 / 2])


def _indicators(values: np.ndarray) -> np.ndarray:
    categories, frequencies = np.unique(values[~np.isnan(values)], return_counts=True)
    return values[:, None] == categories[np.argsort(-frequencies, kind="stable")[:MOST_CATEGORIES]]
