"""The columns of a log that are known at each step, and that neither the state nor the action changes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from agents.latent.episodes import Column, Episodes
from agents.latent.logs.observations import Observations
from agents.latent.logs.rows import Rows

FEW_EPISODES, FEW_REPEATS = 5, 20  # show nothing of whether a column can change
NEARLY_ALL, SAME = 0.95, 0.999  # a share of the episodes, and a correlation


def unchanging(rows: Rows, seen: Observations) -> list[str]:
    """The sensors that differ between episodes, are there from the start, and never change within one."""
    if len(seen.columns) < 2 or rows.is_first.sum() < FEW_EPISODES:
        return []
    table = pd.DataFrame(seen.values[: len(rows.labels)], columns=[column.name for column in seen.columns])
    by_episode = table.groupby(rows.labels)
    counts = by_episode.count()
    is_there_first = table[rows.is_first].count() >= NEARLY_ALL * (counts > 0).sum()
    is_repeated = (counts - 1).clip(lower=0).sum() >= FEW_REPEATS
    is_steady = ~(by_episode.max() > by_episode.min()).any()
    return [*table.columns[is_there_first & is_repeated & is_steady & (table.max() > table.min())]]


def context_fields(
    rows: Rows, known: Observations, kept: np.ndarray, has_steps: np.ndarray
) -> dict[str, Any]:
    """Those of `Episodes`. A value holds until the next, and an episode's first also before it."""
    table = pd.DataFrame(known.values[:-1])
    values = table.groupby(rows.labels).ffill().groupby(rows.labels).bfill().to_numpy()
    following = np.arange(len(values)) + (~rows.is_last if rows.observed == "before" else 0)
    return {
        "context_columns": known.columns,
        "context": values[following[kept]],
        "first_context": values[rows.is_first][has_steps],
    }


def check_not_outcomes(episodes: Episodes, guessed: list[str]) -> None:
    """An episode's outcome may be copied to all its rows too, and a policy must not read that."""
    outcomes = {
        "whether it ended": episodes.terminated,
        "its length": episodes.lengths,
        "its return": episodes.returns(1),
        "its last reward": episodes.rewards[episodes.lengths.cumsum() - 1],
    }
    for column, values in zip(episodes.context_columns, episodes.first_context.T, strict=True):
        for what, outcome in outcomes.items():
            if column.name in guessed and _tells(column, values, outcome.astype(float)):
                raise ValueError(
                    f"{column.name} is the same on all rows of an episode, and tells {what}. If it is known "
                    f"from the start, give context={column.name!r}. If not, leave it out of observation=NAMES"
                )


def _tells(column: Column, values: np.ndarray, outcome: np.ndarray) -> bool:
    values, outcome = values[~np.isnan(values)], outcome[~np.isnan(values)]
    if (
        len(values) - np.unique(outcome, return_counts=True)[1].max(initial=0) < FEW_EPISODES
        or np.ptp(values) == 0
    ):
        return False
    if column.categories is None:
        return bool(abs(np.corrcoef(values, outcome)[0, 1]) > SAME)
    is_repeated = len(np.unique(values)) <= len(values) / 2
    return is_repeated and pd.Series(outcome).groupby(values).nunique().max() == 1
