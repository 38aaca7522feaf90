"""Statistics over seeds."""

from collections.abc import Callable

import numpy as np
from scipy import stats

RESAMPLES = 2000


def interquartile_mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean without the lowest and the highest quarter, each rounded down to whole seeds."""
    return stats.trim_mean(values, 0.25, axis=axis)


def bootstrap_interval(values: np.ndarray, statistic: Callable[..., np.ndarray]) -> np.ndarray:
    """The 95% percentile interval of a statistic over the last axis, [2, ...]. NaN for a single seed."""
    seeds = values.shape[-1]
    if seeds < 2:
        return np.full((2, *values.shape[:-1]), np.nan)
    draws = np.random.default_rng(0).integers(seeds, size=(RESAMPLES, seeds))
    resampled = [statistic(values[..., draw], axis=-1) for draw in np.array_split(draws, 20)]
    return np.quantile(np.concatenate(resampled, axis=-1), [0.025, 0.975], axis=-1)
