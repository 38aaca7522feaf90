"""The time between a log's rows."""

from __future__ import annotations

import warnings
from datetime import timedelta

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from agents.core.tables import is_number
from agents.latent.episodes import Clock
from agents.latent.logs.options import TimeStep
from agents.latent.logs.rows import Rows
from agents.latent.logs.times import DAY_OR_MONTH, Times

UNEVEN = 1.5  # a gap this many times the usual one, or that much shorter
NOTABLE_RATIO, CHANCE = 1.2, 1e-4  # between two actions' gaps, and that it is an accident
USUAL_DURATIONS = 0.01, 1000  # the least and the most, in time steps


def read_clock(rows: Rows, time_step: TimeStep | None) -> Clock | None:
    """With a start for each episode, and a duration for each row."""
    times = rows.times
    if time_step is None and times is not None and not rows.is_first.all():
        _check_gaps(rows, times)
    if time_step is None or time_step == "row":
        return None
    if times is None or rows.is_first.all():
        raise ValueError(
            "time_step needs several rows an episode, and a column of times; name it with time=NAME"
        )
    gaps, *others = (np.where(rows.is_last, np.nan, np.roll(each, -1) - each) for each in times.readings)
    if any(not np.array_equal(gaps, other, equal_nan=True) for other in others):
        raise ValueError(f"{times.column} {DAY_OR_MONTH}")
    unit, usual = _unit(time_step, times), np.nanmedian(gaps)
    if not USUAL_DURATIONS[0] <= usual / unit <= USUAL_DURATIONS[1]:
        raise ValueError(
            f"the usual gap in {times.column} is {times.words(usual)}; give a time_step nearer to that"
        )
    are_ends = _are_ends(rows, gaps)
    spans = pd.Series(np.roll(gaps, 1) if are_ends else gaps, rows.actions.index)
    # One step of an episode may have no second time. It is taken to last as its action usually does.
    spans = (
        spans.fillna(spans.groupby(rows.actions, observed=True).transform("median")).fillna(usual).to_numpy()
    )
    starts = times.values - spans * (are_ends & rows.is_step)
    return Clock(times.column, times.kind != "number", unit, starts[rows.is_first], spans / unit)


def _are_ends(rows: Rows, gaps: np.ndarray) -> bool:
    """Whether a row's time is when its action ended. It is that of the row's observation, as a rule."""
    if rows.observed == "before" or not rows.is_step.all():
        return rows.observed == "after"
    (_, as_starts), (_, as_ends) = (_by_action(each, rows.actions) for each in (gaps, np.roll(gaps, 1)))
    return as_ends > as_starts if as_starts or as_ends else bool(rows.roles.observation)


def _unit(time_step: TimeStep, times: Times) -> float:
    is_plain = not isinstance(time_step, timedelta) and is_number(str(time_step))
    if times.kind == "number" and not is_plain:
        raise ValueError(f"{times.column} has numbers, so time_step should be a number too")
    try:
        if times.kind != "number" and is_plain:
            raise ValueError
        unit = float(str(time_step)) if is_plain else pd.Timedelta(time_step).total_seconds()
    except ValueError:
        raise ValueError(
            f'time_step is {time_step!r}; give it with a unit, as time_step="30D" or "12h"'
        ) from None
    if not 0 < unit < np.inf:
        raise ValueError(f"time_step is {time_step!r}; it should be above 0")
    return unit


def _check_gaps(rows: Rows, times: Times) -> None:
    """Each row is read as one step, which misleads if some actions take longer than others."""
    readings = (np.where(rows.is_last, np.nan, np.roll(each, -1) - each) for each in times.readings)
    gaps = min(readings, key=lambda each: np.nanstd(np.log(each)))
    example = "time_step=1" if times.kind == "number" else 'time_step="1D"'
    usual, evidence = max(
        (_by_action(each, rows.actions) for each in (gaps, np.roll(gaps, 1))), key=lambda x: x[1]
    )
    if evidence:
        short, long = (f"{times.words(usual[name])} for {name!r}" for name in usual.index[[0, -1]])
        raise ValueError(
            f"the action sets the gap in {times.column}: about {short}, and {long}. If time counts, give the "
            f'time that one discount stands for, as {example}. If each row is one step, give time_step="row"'
        )
    if (np.abs(np.log(gaps / np.nanmedian(gaps))) > np.log(UNEVEN)).any():
        low, high = map(times.words, (np.nanmin(gaps), np.nanmax(gaps)))
        warnings.warn(
            f"{times.column} is uneven, with gaps from {low} to {high}. Each row is read as one step, "
            "unless you give a time_step",
            stacklevel=5,
        )


def _by_action(gaps: np.ndarray, actions: pd.Series) -> tuple[pd.Series, float]:
    """Each action's usual gap, shortest first, and the F ratio if they clearly differ, or else 0."""
    logs = pd.Series(np.log(gaps), actions.index)[actions.notna()].dropna()
    by_action = logs.groupby(actions, observed=True)
    means, fitted = by_action.mean().sort_values(), by_action.transform("mean")
    n, k, usual = len(logs), len(means), np.exp(means).round(6)
    if k < 2 or n <= k or np.ptp(means) < np.log(NOTABLE_RATIO):
        return usual, 0.0
    ratio = ((fitted - logs.mean()) ** 2).sum() / (k - 1) / (((logs - fitted) ** 2).sum() / (n - k) + 1e-12)
    return usual, ratio * (fdtrc(k - 1, n - k, ratio) < CHANCE)
