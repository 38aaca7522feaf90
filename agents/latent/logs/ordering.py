"""Putting the rows of a log into episodes, in order of time."""

from __future__ import annotations

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd

from agents.core.tables import heading, numbers, refuse
from agents.latent.logs.cells import flags
from agents.latent.logs.roles import Roles

AS_THEY_STAND = "If the rows are in order as they stand, give time=[]"


def episode_of_each_row(table: pd.DataFrame, roles: Roles, has_action: np.ndarray) -> np.ndarray:
    """Numbered as they appear. Without labels, the rows that begin or end an episode tell."""
    if roles.episode:
        labels = table[roles.episode].astype("string").apply(lambda column: column.str.strip()).fillna("")
        for name in labels:
            if (unlabelled := labels[name].isin(["", "NA", "NaN", "nan"])).any():
                refuse(table[name], unlabelled.idxmax(), "every row needs its episode")
        return labels.groupby(roles.episode, sort=False).ngroup().to_numpy()
    if has_action.all():
        begins = np.roll(ends(table, roles), 1) | flags(table, roles.start)
    else:  # such rows hold either the first observations or the last ones
        begins = np.roll(~has_action, int(has_action[0]))
    return np.append(0, begins[1:].cumsum())


def ends(table: pd.DataFrame, roles: Roles) -> np.ndarray:
    """Which rows are marked as an ending of any kind."""
    return flags(table, roles.terminated) | flags(table, roles.truncated) | flags(table, roles.done)


def order_of_rows(table: pd.DataFrame, roles: Roles, episode: np.ndarray, time_is_given: bool) -> np.ndarray:
    """By episode, and then by time."""
    as_written = np.argsort(episode, kind="stable")
    if not roles.time:
        return as_written
    column, within = table[roles.time[0]], np.diff(episode[as_written]) == 0
    times = _counts(column)
    if times is None:
        dates = _dates(column)
        if any((np.diff(each[as_written])[within] >= 0).all() for each in dates):
            return as_written  # a clock may show the same time for several steps
        if any((np.lexsort((each, episode)) != np.lexsort((dates[0], episode))).any() for each in dates):
            raise ValueError(f"{column.name} may have the day or the month first; write dates as 2024-12-31")
        times = dates[0]
    order = np.lexsort((times, episode))
    steps = np.diff(times[order])
    if (repeats := within & (steps == 0)).any():
        raise _repeated_time(table.iloc[order[repeats.argmax() :][:2]], roles)
    directions = np.sign(np.diff(times[as_written])[within])
    # A column named "time" may be a duration, or a clock that passes midnight.
    is_plain = len(np.unique(steps[within])) <= 1 and heading(column.name) != "time"
    if len(np.unique(directions)) > 1 and not (time_is_given or is_plain):
        raise ValueError(
            f"{column.name} both rises and falls within an episode. If it is the time of each row, "
            f"give time={column.name!r} to sort by it. {AS_THEY_STAND}"
        )
    if within.any() and np.median(steps[within]) == 1 and (n_skips := (steps[within] >= 2).sum()):
        warnings.warn(
            f"{column.name} skips in {n_skips:,} places; each row is read as one step", stacklevel=2
        )
    return order


def _counts(column: pd.Series) -> np.ndarray | None:
    """The times, if they are numbers."""
    if not pd.api.types.is_datetime64_any_dtype(column):
        with suppress(ValueError):
            if (times := numbers(column.to_frame())[column.name]).notna().all():
                return times.to_numpy()
    return None


def _dates(column: pd.Series) -> list[np.ndarray]:
    """The times, under each spelling of dates that fits every cell."""
    text = column.astype("string").str.strip()
    for spellings in ([("ISO8601", False)], [("mixed", False), ("mixed", True)]):
        dates = [pd.to_datetime(text, errors="coerce", utc=True, format=f, dayfirst=d) for f, d in spellings]
        if fitting := [each.astype("int64").to_numpy() for each in dates if each.notna().all()]:
            return fitting
    unread = dates[0].isna() & pd.to_numeric(text, errors="coerce").isna()
    refuse(column, unread.idxmax(), f"a time should be a number or a date. {AS_THEY_STAND}")


def _repeated_time(rows: pd.DataFrame, roles: Roles) -> ValueError:
    label = " ".join(["episode", *(str(rows[name].iloc[0]).strip() for name in roles.episode)])
    time, (first, second) = str(rows[roles.time[0]].iloc[0]).strip(), rows.index
    return ValueError(
        f"{label} has the time {roles.time[0]} = {time} twice, in {rows.index.name}s {first} and {second}. "
        f"If two episodes share a label, give episode= a second column that tells them apart. {AS_THEY_STAND}"
    )
