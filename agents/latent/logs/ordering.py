"""Putting the rows of a log into episodes, in order of time."""

from __future__ import annotations

import numpy as np
import pandas as pd

from agents.core.tables import heading, refuse
from agents.latent.logs.cells import flags
from agents.latent.logs.options import Options
from agents.latent.logs.roles import Roles
from agents.latent.logs.times import AS_THEY_STAND, DAY_OR_MONTH, Times

HOUR = 3600
LATEST_CLOCK_CHANGE = 4 * HOUR


def label_of_each_row(table: pd.DataFrame, roles: Roles, has_action: np.ndarray) -> np.ndarray:
    """Its episode or its env, numbered as they appear. Without either, rows that begin or end one tell."""
    if columns := roles.episode or roles.env:
        labels = table[columns].astype("string").apply(lambda column: column.str.strip()).fillna("")
        for name in labels:
            if (unlabeled := labels[name].isin(["", "NA", "NaN", "nan"])).any():
                refuse(table[name], unlabeled.idxmax(), "every row needs its episode")
            labels[name] = labels[name].str.removesuffix(".0")  # joined files may have both 7 and 7.0
        return labels.groupby(columns, sort=False).ngroup().to_numpy()
    return parted(table, roles, has_action, np.zeros(len(table), int))


def parted(table: pd.DataFrame, roles: Roles, has_action: np.ndarray, streams: np.ndarray) -> np.ndarray:
    """The episode of each row, where each of `streams` has one episode after another."""
    if has_action.all():
        begins = np.roll(ends(table, roles), 1) | flags(table, roles.start)
    else:  # such rows hold either the first observations or the last ones
        begins = np.roll(~has_action, int(has_action[0]))
    return np.append(0, (begins[1:] | (np.diff(streams) != 0)).cumsum())


def ends(table: pd.DataFrame, roles: Roles) -> np.ndarray:
    """Which rows are marked as an ending of any kind."""
    return flags(table, roles.terminated) | flags(table, roles.truncated) | flags(table, roles.done)


def order_of_rows(
    table: pd.DataFrame,
    roles: Roles,
    labels: np.ndarray,
    has_action: np.ndarray,
    times: Times | None,
    options: Options,
    time_is_given: bool,
) -> np.ndarray:
    """By label, and then by time. Rows are moved only if their times can mean nothing else."""
    as_written = np.argsort(labels, kind="stable")
    if times is None:
        return as_written
    order, *others = (np.lexsort((each, labels)) for each in times.readings)
    if any((other != order).any() for other in others):
        raise ValueError(f"{times.column} {DAY_OR_MONTH}")
    within = np.diff(labels[order]) == 0
    gaps = np.diff(times.values[order])
    if (repeats := within & (gaps == 0)).any():
        raise _repeated_time(table.iloc[order[repeats.argmax() :][:2]], roles)
    if options.sort or (order == as_written).all():
        return order
    changes = np.where(within, np.diff(times.values[as_written]), 0)
    # A column named "time" may be a duration.
    is_plain = len(np.unique(gaps[within])) <= 1 and heading(times.column) != "time"
    if (changes > 0).any() and not (time_is_given or is_plain):
        raise ValueError(
            f"{times.column} both rises and falls within an episode. If it is the time of each row, "
            f"give time={times.column!r} to sort by it. {AS_THEY_STAND}"
        )
    doubt = _doubt(times.take(as_written), labels[as_written], changes)
    is_reversed = not (changes > 0).any() and _labels_fall(table, roles)
    if doubt and not (
        is_reversed or _marks_favor(order, as_written, table, roles, labels, has_action, options)
    ):
        place = f"{table.index.name} {table.index[as_written[(changes < 0).argmax() + 1]]}"
        raise ValueError(
            f"{times.column} {doubt} ({place}). {AS_THEY_STAND}. To put the lowest first, give sort=True"
        )
    return order


def _doubt(times: Times, labels: np.ndarray, changes: np.ndarray) -> str:
    """Why times that fall as they are written may be in the right order all the same."""
    falls, rises = changes < 0, changes > 0
    if not rises.any():
        return "falls, as a countdown does" if times.kind == "number" else ""
    if times.kind == "date":
        at_night = times.values[1:][falls] % (24 * HOUR) < LATEST_CLOCK_CHANGE
        is_set_back = at_night.all() and changes.min() >= -HOUR
        return "both rises and falls, as when the clocks go back in autumn" if is_set_back else ""
    wraps = np.bincount(labels[1:], falls).max() == 1
    return "both rises and falls, as a clock does at midnight" if wraps or times.kind == "clock" else ""


def _labels_fall(table: pd.DataFrame, roles: Roles) -> bool:
    """Whether the episodes too are numbered newest first."""
    if len(roles.episode) != 1:
        return False
    labels = pd.to_numeric(table[roles.episode[0]].drop_duplicates(), errors="coerce")
    return len(labels) > 2 and labels.notna().all() and labels.is_monotonic_decreasing


def _marks_favor(
    order: np.ndarray,
    as_written: np.ndarray,
    table: pd.DataFrame,
    roles: Roles,
    labels: np.ndarray,
    has_action: np.ndarray,
    options: Options,
) -> bool:
    """Whether the rows that begin and end episodes are in their places in `order`, and not as written."""
    if roles.next_observation:
        return True  # each is checked against the following row
    is_first = np.append(True, np.diff(labels[order]) != 0)
    is_last = np.roll(is_first, -1)
    ending, starting = ends(table, roles) & has_action, flags(table, roles.start)
    stands_after = options.observed == "after" or not (options.observed or roles.has_observation_first(table))
    place_of_lone = is_first if stands_after else is_last

    def fits(rows: np.ndarray) -> bool:
        is_last_step = is_last | np.roll(is_last & ~has_action[rows], -1)
        misplaced = (
            ending[rows] & ~is_last_step,
            starting[rows] & ~is_first,
            ~has_action[rows] & ~place_of_lone,
        )
        return not np.any(misplaced)

    return fits(order) and not fits(as_written)


def _repeated_time(rows: pd.DataFrame, roles: Roles) -> ValueError:
    label = " ".join(["episode", *(str(rows[name].iloc[0]).strip() for name in roles.episode)])
    time, (first, second) = str(rows[roles.time[0]].iloc[0]).strip(), rows.index
    used = rows[[name for names in roles for name in names]].astype(str)
    copies = (
        "The rows are the same, so they may have been exported twice. " if used.duplicated().any() else ""
    )
    return ValueError(
        f"{label} has the time {roles.time[0]} = {time} twice, in {rows.index.name}s {first} and {second}. "
        f"{copies}If two episodes share a label, give episode= a second column that tells them apart. "
        f"{AS_THEY_STAND}"
    )
