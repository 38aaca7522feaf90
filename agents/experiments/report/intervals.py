"""Statistics over seeds, after Agarwal et al. (2021). Seeds lie along the last axis of each array."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2000
FEWEST_SEEDS = 5  # for an interval; a bootstrap of fewer is little more than their range
RANGE, INTERVAL = "range", "95% interval"
MAX_BATCH_ENTRIES = 2**22
Statistic = Callable[..., np.ndarray]  # of one array for each group of seeds


class Estimate(NamedTuple):
    """`kind` says what lies between `low` and `high`. It is empty, and they are NaN, if nothing does."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    kind: str


def estimate(
    statistic: Statistic, rising: Sequence[np.ndarray], falling: Sequence[np.ndarray] = ()
) -> Estimate:
    """`statistic(*rising, *falling)`, which must rise with the first groups and fall with the others.

    The interval is an expanded percentile bootstrap. It resamples each group by itself, and so is stratified.
    With few seeds it gives way to the range: the statistic if each group's seeds were all its worst, or best.
    """
    groups = [*rising, *falling]
    value, seeds = statistic(*groups), [group.shape[-1] for group in groups]
    if max(seeds) == 1:
        return Estimate(value, value * np.nan, value * np.nan, "")
    if min(seeds) < FEWEST_SEEDS:
        ends = (
            statistic(*(_all_at(up, g) for g in rising), *(_all_at(down, g) for g in falling))
            for up, down in ((np.min, np.max), (np.max, np.min))
        )
        return Estimate(value, next(ends), next(ends), RANGE)
    resampled = stats.bootstrap(
        groups,
        lambda *drawn, axis: statistic(*drawn),
        n_resamples=RESAMPLES,
        batch=max(1, MAX_BATCH_ENTRIES // sum(group.size for group in groups)),
        vectorized=True,
        axis=-1,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).bootstrap_distribution
    resampled.sort(axis=-1)
    beyond = (RESAMPLES * _expanded_tail(groups)).astype(int)[..., None]
    low, high = (np.take_along_axis(resampled, rank, -1)[..., 0] for rank in (beyond, RESAMPLES - 1 - beyond))
    return Estimate(value, low, high, INTERVAL)


def _expanded_tail(groups: Sequence[np.ndarray]) -> np.ndarray:
    """The share of the resamples that lies beyond each end of the interval.

    A bootstrap takes the seeds' variance as known, and divides it by n, not n − 1. So its 2.5% points are too
    close together. These lie where Student's t would put them, with Welch's degrees of freedom.
    """
    freedoms = np.array([group.shape[-1] - 1 for group in groups])
    variances = np.stack([group.var(axis=-1, ddof=1) / group.shape[-1] for group in groups], axis=-1)
    variances = np.where(variances.sum(axis=-1, keepdims=True) > 0, variances, 1)
    shares = variances / variances.sum(axis=-1, keepdims=True)
    margin = stats.t.ppf(0.975, 1 / (shares**2 / freedoms).sum(axis=-1))
    return np.asarray(stats.norm.sf(margin / np.sqrt((shares * freedoms / (freedoms + 1)).sum(axis=-1))))


def _all_at(extreme: Callable[..., np.ndarray], group: np.ndarray) -> np.ndarray:
    """The count of seeds stays, since it decides how many runs the interquartile mean leaves out."""
    return np.broadcast_to(extreme(group, -1, keepdims=True), group.shape)


def mean(*envs: np.ndarray) -> np.ndarray:
    """The mean over envs of the mean over seeds."""
    return np.mean([env.mean(axis=-1) for env in envs], axis=0)


def interquartile_mean(*envs: np.ndarray) -> np.ndarray:
    """The mean of all runs without the lowest and the highest quarter, each rounded down to whole runs.

    Each env has the same weight, however many seeds it has.
    """
    values = np.concatenate(envs, axis=-1)
    runs, order = values.shape[-1], values.argsort(axis=-1)
    weights = np.concatenate([np.full(env.shape[-1], runs / len(envs) / env.shape[-1]) for env in envs])
    kept = np.diff(np.clip(weights[order].cumsum(axis=-1), runs // 4, runs - runs // 4), prepend=runs // 4)
    return (np.take_along_axis(values, order, -1) * kept).sum(axis=-1) / kept.sum(axis=-1)


def probability_of_improvement(*envs: np.ndarray) -> np.ndarray:
    """The probability that a run beats a baseline's run on an env drawn at random. A tie counts half.

    Takes the method's runs on each env, and then the baseline's on each.
    """
    probabilities = []
    for ours, theirs in zip(envs[: len(envs) // 2], envs[len(envs) // 2 :], strict=True):
        n, m = ours.shape[-1], theirs.shape[-1]
        ranks = stats.rankdata(np.concatenate([ours, theirs], axis=-1), axis=-1)
        probabilities.append(
            (ranks[..., :n].sum(axis=-1) - n * (n + 1) / 2) / (n * m)
        )  # Mann and Whitney's U
    return np.mean(probabilities, axis=0)


def difference(statistic: Statistic) -> Statistic:
    """The statistic of the first half of the groups, less that of the second."""
    return lambda *envs: statistic(*envs[: len(envs) // 2]) - statistic(*envs[len(envs) // 2 :])


def performance_profile(scores: Sequence[np.ndarray], thresholds: np.ndarray) -> Estimate:
    """The share of runs whose score is above each threshold, as a mean over the envs."""
    return estimate(mean, [env > thresholds[:, None] for env in scores])
