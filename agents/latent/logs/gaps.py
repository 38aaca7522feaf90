"""The time between a log's rows."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from agents.latent.logs.rows import Rows

UNEVEN = 1.5  # a gap this many times the usual one, or that much shorter
NOTABLE_RATIO, CHANCE = 1.2, 1e-4  # between two actions' gaps, and that it is an accident


def check_gaps(rows: Rows) -> None:
    """Each row is read as one step, which misleads if some actions take longer than others."""
    if rows.times is None or rows.is_first.all():
        return
    within = ~rows.is_last[:-1]
    gaps = min((np.diff(each)[within] for each in rows.times.readings), key=lambda each: np.log(each).std())
    is_uneven = np.abs(np.log(gaps / np.median(gaps))) > np.log(UNEVEN)
    for actions in (rows.actions.iloc[:-1], rows.actions.iloc[1:]):  # a time may be an action's start or end
        if (usual := _gaps_by_action(gaps, actions[within])) is not None:
            short, long = (f"{rows.times.words(usual[name])} for {name!r}" for name in usual.index[[0, -1]])
            raise ValueError(
                f"the action sets the gap in {rows.times.column}: about {short}, and {long}. "
                "If each row is one step however long it takes, give time=[]"
            )
    if is_uneven.any():
        low, high = map(rows.times.words, (gaps.min(), gaps.max()))
        warnings.warn(
            f"{rows.times.column} is uneven, with gaps from {low} to {high}; each row is read as one step",
            stacklevel=4,
        )


def _gaps_by_action(gaps: np.ndarray, actions: pd.Series) -> pd.Series | None:
    """The usual gap of each action, shortest first, if an analysis of variance finds that they differ."""
    logs = pd.Series(np.log(gaps), actions.index)[actions.notna()]
    by_action = logs.groupby(actions, observed=True)
    means, fitted = by_action.mean().sort_values(), by_action.transform("mean")
    n, k = len(logs), len(means)
    if k < 2 or n <= k or np.ptp(means) < np.log(NOTABLE_RATIO):
        return None
    ratio = ((fitted - logs.mean()) ** 2).sum() / (k - 1) / (((logs - fitted) ** 2).sum() / (n - k) + 1e-12)
    return np.exp(means).round(6) if fdtrc(k - 1, n - k, ratio) < CHANCE else None
