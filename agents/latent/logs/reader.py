"""Reading a log of steps from a table. The reader guesses at spelling, and asks about meaning."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import pandas as pd

from agents.core.tables import AmbiguousNumberError, EncodingError, heading, read_table
from agents.latent.episodes import MAX_STEPS, Episodes
from agents.latent.logs.arrays import spread_arrays
from agents.latent.logs.observations import measure, read_observations, real_sensors
from agents.latent.logs.options import DecimalMark, End, Observed, Options
from agents.latent.logs.rewards import read_rewards
from agents.latent.logs.roles import (
    HEADINGS,
    Names,
    assign_roles,
    check_single_columns,
    find,
    is_named_as_observation,
    listed,
)
from agents.latent.logs.rows import ordered_rows
from agents.latent.logs.steps import episodes_of

_REMEDIES: dict[type, str] = {
    EncodingError: ', or name its encoding, as in encoding="cp1252" for Western Windows',
    AmbiguousNumberError: ', or give the mark of decimals, as decimal="." or decimal=","',
}


def read_log(
    path: str | PathLike[str] | pd.DataFrame,
    *,
    episode: Names = None,
    time: Names = None,
    action: Names = None,
    observation: Names = None,
    reward: Names = None,
    cost: Names = None,
    terminated: Names = None,
    truncated: Names = None,
    observed: Observed | None = None,
    unmarked_end: End | None = None,
    time_limit: int | None = None,
    independent: bool | None = None,
    autoreset: bool | None = None,
    maximize: bool = False,
    sort: bool = False,
    day_first: bool | None = None,
    decimal: DecimalMark | None = None,
    encoding: str | None = None,
    real: Names = None,
    categorical: Names = None,
    action_names: Iterable[object] | None = None,
    observation_names: Iterable[object] | None = None,
) -> Episodes:
    """Read a CSV file or a DataFrame that has a row for each step. The result's `description` says how.

    The keywords from `episode` to `truncated` name the columns in each role. Without one, the column with a
    usual name takes the role, and `[]` says that the log has none. Those from `observed` to `encoding` are
    needed only where the log is refused with a message that names them.

    Args:
        cost: In place of `reward`, a column of which less is better. The reward is its negative.
        observed: Whether a row's observation came "before" or "after" its action.
        unmarked_end: Why an episode's rows stop early with no mark: "terminated" or "truncated".
        time_limit: An episode with this many steps was cut short, even if it is marked as done.
        independent: Each row is an episode of its own, as in a contextual bandit's log.
        autoreset: The row after each ending is a vector env's reset, and not a step.
        maximize: More `reward` is better, though its column is named like a cost.
        sort: Put the lowest time first, though the times look like a countdown or a clock that wraps.
        day_first: Whether 01/02/2024 is the first of February.
        decimal: The mark before a number's decimals.
        encoding: That of a file which is neither UTF-8 nor UTF-16, such as "cp1252".
        real: Columns of the observation to read as real numbers.
        categorical: Columns of the observation to read as names.
        action_names: All the actions, in the order that the model should have them.
        observation_names: The same for an observation that is one column of names.
    """
    options = Options(
        observed=observed,
        unmarked_end=unmarked_end,
        time_limit=time_limit,
        independent=independent,
        autoreset=autoreset,
        maximize=maximize,
        sort=sort,
        day_first=day_first,
        decimal=decimal,
        encoding=encoding,
    )
    given = {"episode": episode, "time": time, "action": action, "observation": observation}
    given |= {"reward": reward, "cost": cost, "terminated": terminated, "truncated": truncated}
    if independent and episode is None:
        given["episode"] = []
    try:
        table = _table(path, given.values(), options)
        header = [*table.columns]
        roles = assign_roles(header, given)
        if table.empty:
            raise ValueError("it has no row with an action")
        as_names = find(header, categorical) + (roles.observation if observation_names is not None else [])
        table, roles, parts = spread_arrays(table, roles, as_names)
        check_single_columns(roles)
        reals = [part for name in find(header, real) for part in parts.get(name, [name])]
        reals = real_sensors(table, roles, reals, find(header, categorical), observation_names is not None)
        measured = measure(table, roles, reals, decimal)
        rewards = read_rewards(measured, roles, options, cost_is_given=cost is not None)
        rows = ordered_rows(table, roles, rewards, options, time_is_given=time is not None)
        seen = read_observations(rows.table, roles, measured, observation_names)
        episodes = episodes_of(rows, seen, options, action_names)
    except ValueError as error:
        source = "the log" if isinstance(path, pd.DataFrame) else path
        raise ValueError(f"{source}: {error}{_REMEDIES.get(type(error), '')}") from None
    if unused := roles.unused([*table.columns]):
        warnings.warn(f"these columns were not used: {', '.join(unused)}", stacklevel=2)
    if observation is None and not any(map(is_named_as_observation, roles.observation)):
        warnings.warn(
            f"these columns were taken as the observation: {', '.join(roles.observation)}", stacklevel=2
        )
    return episodes


def _table(
    source: str | PathLike[str] | pd.DataFrame, given: Iterable[Names], options: Options
) -> pd.DataFrame:
    if not isinstance(source, pd.DataFrame):
        headings = HEADINGS | {heading(name) for names in given for name in listed(names)}
        return read_table(Path(source).expanduser(), headings, MAX_STEPS, options.encoding)
    if len(source) > MAX_STEPS:
        raise ValueError(f"it has {len(source):,} rows; the limit is {MAX_STEPS:,}")
    labels = [name for name in source.index.names if name is not None and name not in source.columns]
    table = source.reset_index(labels).reset_index(drop=True).rename(columns=str).rename_axis("row")
    return table.dropna(how="all")
