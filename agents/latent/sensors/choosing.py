"""Making channels from columns, so that no evidence counts twice."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from agents.latent.episodes import Column
from agents.latent.sensors.channels import Channel

MOST_ROWS = 30_000
FEWEST_CUTS, MOST_CUTS = 8, 128  # quantiles of a real, and as many cuts at even distances
COPY = 0.05  # a column is a copy of another that leaves under this share of its variety unexplained
MOST_PARENTS, SIGNIFICANT = 8, 4.0  # standard errors
FEW_ROWS, OUTLIER = 20, 5.0  # standard deviations
EXACT = 1e-6  # parents that leave under this share of a column's spread make it a copy
NONE = np.zeros(0, np.int64)


def choose_channels(
    columns: Sequence[Column], readings: np.ndarray, states: np.ndarray
) -> tuple[Channel, ...]:
    """`states` are those that the rows are thought to show. A constant column gets no channel."""
    rows = np.linspace(0, len(readings) - 1, min(len(readings), MOST_ROWS)).astype(int)
    sample, states = readings[rows], states[rows]
    noise = _within_states(_without_outliers(sample), states)
    channels: list[Channel] = []
    leading: dict[int, np.ndarray] = {}  # the columns that are no copies, with the cell of each row

    def add(column: int, parents: np.ndarray, slopes: np.ndarray, stands_in: bool) -> None:
        categories = columns[column].categories
        channel = Channel(column, categories is None, parents, slopes, stands_in, np.zeros(0))
        if len(values := _present(channel.values(readings))) and np.ptp(values) > 0:
            edges = _edges(values) if categories is None else np.arange(len(categories) - 1) + 0.5
            channels.append(channel._replace(edges=edges))

    for column in _in_order(columns, readings):
        own, is_real = sample[:, column], columns[column].categories is None
        coarse = _cut(own, np.nanquantile(own, np.arange(1, 8) / 8)) if is_real else own
        parents = np.array([other for other, cells in leading.items() if _determines(cells, coarse)][:1], int)
        if not len(parents):
            reals = [other for other in leading if is_real and columns[other].categories is None]
            parents, slopes, unexplained = _regression(noise, states, column, reals)
            if unexplained > EXACT:
                add(column, parents, slopes, stands_in=False)
                leading[column] = _cut(own, _edges(_present(readings[:, column]))) if is_real else own
        if len(parents):
            add(column, parents, np.zeros(0), stands_in=True)
    return tuple(channels)


def _in_order(columns: Sequence[Column], readings: np.ndarray) -> list[int]:
    """Those that vary, the best parents first: reals with few gaps, and then the finest categories."""

    def rank(column: int) -> tuple[bool, int, int]:
        categories = columns[column].categories
        return categories is not None, -len(categories or ()), np.isnan(readings[:, column]).sum()

    varying = [i for i, own in enumerate(readings.T) if len(values := _present(own)) and np.ptp(values) > 0]
    return sorted(varying, key=rank)


def _edges(values: np.ndarray) -> np.ndarray:
    """Quantiles resolve the common values, and even cuts, which widen far out, the rare ones."""
    levels = np.linspace(0, 1, int(np.clip(len(values) ** 0.5, FEWEST_CUTS, MOST_CUTS)) + 1)
    quantiles = np.quantile(values, levels, method="nearest")
    middle, (low, high) = np.median(values), quantiles[[0, -1]]
    scale = np.quantile(np.abs(values - middle), 0.9) or high - low
    ends = np.arcsinh((np.array([low, high]) - middle) / scale)
    even = middle + scale * np.sinh(ends[0] + levels[1:-1] * (ends[1] - ends[0]))
    # Edges lie between the values that a rounded sensor can show, and a very common value is a cell.
    step = max(
        np.diff(np.unique(values[:MOST_ROWS]), prepend=-np.inf).min().clip(max=high - low), 1e-6 * scale
    )
    below = np.append(quantiles[1:][np.diff(quantiles) == 0], low) - step
    return low + step * (
        np.unique(np.round((np.concatenate([quantiles[1:], even, below]) - low) / step)) + 0.5
    )


def _determines(parent: np.ndarray, child: np.ndarray) -> bool:
    """Whether two rows with the same cell of `parent` nearly always have the same cell of `child`."""
    both = ~np.isnan(parent + child)
    if both.sum() < FEW_ROWS:
        return False
    table = np.zeros((int(parent[both].max()) + 1, int(child[both].max()) + 1))
    np.add.at(table, (parent[both].astype(int), child[both].astype(int)), 1)
    sizes, shares = table.sum(axis=1), table.sum(axis=0) / both.sum()
    variety = 1 - shares @ shares
    disagreeing = (sizes**2 - (table**2).sum(axis=1)) / np.maximum(sizes - 1, 1) + variety * (sizes == 1)
    return bool(disagreeing.sum() / both.sum() < COPY * variety)


def _without_outliers(readings: np.ndarray) -> np.ndarray:
    kept = readings.copy()
    for own in kept.T:
        if len(values := _present(own)):
            low, high = np.quantile(values, [0.05, 0.95])
            own[np.abs(own - (low + high) / 2) > OUTLIER * (high - low) / 3.3] = np.nan
    return kept


def _within_states(readings: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Each reading less its state's mean."""
    return readings - pd.DataFrame(readings).groupby(states).transform("mean").to_numpy()


def _regression(
    noise: np.ndarray, states: np.ndarray, column: int, candidates: list[int]
) -> tuple[np.ndarray, np.ndarray, float]:
    """Parents by forward selection, their slopes, and the share of the column's spread that they leave."""
    parents, slopes, residual, unexplained = NONE, np.zeros(0), noise[:, column].copy(), 1.0
    while candidates and len(parents) < MOST_PARENTS and unexplained > EXACT:
        products = np.nan_to_num(noise[:, candidates] * residual[:, None])
        evidence = np.abs(products.sum(axis=0)) / (np.linalg.norm(products, axis=0) + 1e-300)
        chosen = np.append(parents, candidates[evidence.argmax()])
        rows = ~np.isnan(noise[:, [column, *chosen]]).any(axis=1)
        if evidence.max() < SIGNIFICANT or rows.sum() < FEW_ROWS:
            break
        candidates = [other for other in candidates if other != chosen[-1]]
        own, others = np.split(_within_states(noise[rows][:, [column, *chosen]], states[rows]), [1], axis=1)
        parents, slopes = chosen, np.linalg.lstsq(others, own[:, 0])[0]
        residual[:], residual[rows] = np.nan, own[:, 0] - others @ slopes
        unexplained = float(residual[rows].std() / own.std())
    return parents, slopes, unexplained


def _cut(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.nan, edges.searchsorted(values))


def _present(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]
