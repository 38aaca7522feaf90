"""The shapes that a channel may have in a state. Each turns counts [cells, n] into n distributions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter1d

from agents.latent.sensors.channels import Channel

PRIOR = 0.1  # pseudo-counts in each distribution, spread like their average
TRIM = 4.5  # standard deviations beyond which a normal shape leaves a reading to the outliers


def table(counts: np.ndarray, channel: Channel, blur: float = 0.0) -> np.ndarray:
    """Frequencies. `blur` smooths how each differs from the average, over this share of the cells."""
    pooled = counts.sum(axis=1, keepdims=True) + 0.5
    if blur:
        counts = gaussian_filter1d(counts, blur * len(counts), axis=0)
        counts = counts * pooled / (counts.sum(axis=1, keepdims=True) + 0.5)
    return _normalized(counts + PRIOR * _normalized(pooled))


def bell(counts: np.ndarray, channel: Channel, freedom: float) -> np.ndarray:
    """Student's t with these degrees of `freedom`, or the normal, plus outliers that it cannot explain."""
    bounds = (channel.bounds[:, None] - channel.edges[0]) / np.ptp(channel.edges)
    centers, widths = (bounds[1:] + bounds[:-1]) / 2, np.diff(bounds, axis=0)
    weights = counts + PRIOR * _normalized(counts.sum(axis=1, keepdims=True) + 1e-9)
    shares = _normalized(weights).cumsum(axis=0)
    low, middle, high = ((shares >= level).argmax(axis=0) for level in (0.16, 0.5, 0.84))
    mean, variance = centers[middle, 0], ((bounds[high + 1, 0] - bounds[low, 0]) / 2) ** 2
    for _ in range(3):  # reweighted least squares
        squares = (centers - mean) ** 2 + widths**2 / 12
        trust = squares < TRIM**2 * variance if freedom == np.inf else 1 / (freedom + squares / variance)
        trusted = _normalized(weights * trust + 1e-300)
        mean = (trusted * centers).sum(axis=0)
        variance = (trusted * ((centers - mean) ** 2 + widths**2 / 12)).sum(axis=0)
    squares = (centers - mean) ** 2 / variance
    heights = np.exp(-squares / 2) if freedom == np.inf else (1 + squares / freedom) ** (-(freedom + 1) / 2)
    return _with_outliers(_normalized(heights * widths + 1e-300), weights)


def _with_outliers(chances: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """What a cell holds far beyond all the bells is one more distribution, of which each has its share."""
    sizes, found = counts.sum(axis=0), counts.sum(axis=1)
    expected = chances @ sizes
    excess = np.where(found > expected + 4 * np.sqrt(expected), found - expected, 0) + 1e-12
    shares = (excess / (found + 1e-9)).clip(max=1) @ counts / sizes
    floor = 1 / (len(counts) * (1 + sizes.sum()))
    return _normalized((1 - shares) * chances + shares * _normalized(excess[:, None]) + floor)


def _normalized(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum(axis=0)


SHAPES: dict[str, Callable[[np.ndarray, Channel], np.ndarray]] = {
    "normal": partial(bell, freedom=np.inf),
    "heavy-tailed": partial(bell, freedom=4.0),
    "very heavy-tailed": partial(bell, freedom=1.5),
    "smooth": partial(table, blur=1 / 16),
    "rough": partial(table, blur=1 / 64),
    "table": table,
}
