"""Reading a log of steps from a table. The reader guesses at spelling, and asks about meaning."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from agents.core.tables import AmbiguousNumberError, EncodingError, heading
from agents.latent.episodes import Episodes
from agents.latent.logs.arrays import spread_arrays
from agents.latent.logs.context import check_not_outcomes, unchanging
from agents.latent.logs.observations import measure, read_observations, real_columns
from agents.latent.logs.options import DecimalMark, End, Observed, Options, TimeStep
from agents.latent.logs.rewards import check_not_words, read_rewards, worded
from agents.latent.logs.roles import (
    HEADINGS,
    Names,
    Roles,
    assign_roles,
    check_single_columns,
    find,
    is_named_as_observation,
    listed,
)
from agents.latent.logs.rows import ordered_rows
from agents.latent.logs.sources import Source, table_of
from agents.latent.logs.steps import episodes_of

_REMEDIES: dict[type, str] = {
    EncodingError: ', or name its encoding, as in encoding="cp1252" for Western Windows',
    AmbiguousNumberError: ', or give the mark of decimals, as decimal="." or decimal=","',
}


def read_log(
    path: Source,
    *,
    episode: Names = None,
    time: Names = None,
    action: Names = None,
    observation: Names = None,
    reward: Names = None,
    cost: Names = None,
    terminated: Names = None,
    truncated: Names = None,
    context: Names = None,
    propensity: Names = None,
    available: Mapping[str, str] | None = None,
    time_step: TimeStep | None = None,
    reward_values: Mapping[Any, float] | None = None,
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
    """Read a CSV file, a folder of them or a DataFrame, with a row for each step. `description` says how.

    The keywords from `episode` to `truncated` name the columns in each role. Without one, the column with a
    usual name takes the role, and `[]` says that the log has none. Those from `observed` to `encoding` are
    needed only where the log is refused with a message that names them.

    Args:
        cost: In place of `reward`, a column of which less is better. The reward is its negative.
        context: Columns that are known at each step, and that neither the state nor the action changes.
            A sensor that never changes within an episode is one too, unless this is `[]`.
        propensity: The column with the probability with which each row's own action was chosen.
        available: For an action that is not always allowed, the column that is true where it is.
        time_step: The time that one discount stands for, as "30D" for dates. "row" ignores the gaps.
        reward_values: The number for each word in the column of rewards.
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
        real: Sensors or context to read as real numbers.
        categorical: Sensors or context to read as names.
        action_names: All the actions, in the order that the model should have them.
        observation_names: The same for an observation that is one column of names.
    """
    options = Options(
        observed=observed,
        unmarked_end=unmarked_end,
        time_limit=time_limit,
        time_step=time_step,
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
    if available is not None and not isinstance(available, Mapping):
        raise ValueError('available should be a dict by action, as {"send": "can_send"}')
    given |= {"context": context, "propensity": propensity, "available": [*(available or {}).values()]}
    try:
        table = table_of(
            path, HEADINGS | {heading(name) for names in given.values() for name in listed(names)}, encoding
        )
        header = [*table.columns]
        roles = assign_roles(header, given)
        if table.empty:
            raise ValueError("it has no row with an action")
        as_names = find(header, categorical) + (roles.observation if observation_names is not None else [])
        table, roles, parts = spread_arrays(table, roles, as_names)
        check_single_columns(roles)
        named_real = [part for name in find(header, real) for part in parts.get(name, [name])]
        kinds = named_real, find(header, categorical), observation_names is not None
        reals, measured = _numbers(table, roles, real_columns(table, roles, *kinds), reward_values, decimal)
        rewards = read_rewards(measured, roles, options, cost_is_given=cost is not None)
        rows = ordered_rows(table, roles, rewards, options, time_is_given=time is not None)
        seen = read_observations(
            rows.table, roles.observation, roles.next_observation, reals, observation_names
        )
        if guessed := [] if context is not None and not listed(context) else unchanging(rows, seen):
            rows = replace(rows, roles=(roles := roles.as_context(guessed)))
            seen = read_observations(rows.table, roles.observation, roles.next_observation, reals)
        known = read_observations(rows.table, roles.context, [], reals)
        episodes = episodes_of(rows, seen, known, measured, options, action_names, available or {})
        check_not_outcomes(episodes, guessed)
    except ValueError as error:
        source = "the log" if isinstance(path, pd.DataFrame) else path
        raise ValueError(f"{source}: {error}{_REMEDIES.get(type(error), '')}") from None
    if unused := roles.unused([*table.columns]):
        warnings.warn(f"these columns were not used: {', '.join(unused)}", stacklevel=2)
    if observation is None and roles.observation and not any(map(is_named_as_observation, roles.observation)):
        warnings.warn(
            f"these columns were taken as the observation: {', '.join(roles.observation)}", stacklevel=2
        )
    return episodes


def _numbers(
    table: pd.DataFrame,
    roles: Roles,
    reals: list[str],
    reward_values: Mapping[Any, float] | None,
    decimal: str | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The values of the real sensors and context, and those of all the columns that hold numbers."""
    followers = dict(zip(roles.observation, roles.next_observation, strict=False))
    reals = reals + [followers[name] for name in reals if name in followers]
    if reward_values and not roles.payment:
        raise ValueError("reward_values needs a column of rewards")
    if roles.payment and not reward_values:
        check_not_words(table[roles.payment[0]])
    others = roles.propensity + ([] if reward_values else roles.payment)
    measured = measure(table[[*dict.fromkeys(reals + others)]], decimal)
    if reward_values:
        return measured[reals], measured.assign(
            **{name: worded(table[name], reward_values) for name in roles.payment}
        )
    return measured[reals], measured
