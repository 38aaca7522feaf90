"""Reading a log of steps from a table."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from agents.core.settings import checked
from agents.core.tables import MISSING, MISSING_NUMBER, heading, read_table, refuse
from agents.latent.episodes import MAX_ACTIONS, MAX_STEPS, Episodes
from agents.latent.logs.cells import flags, names, numbered
from agents.latent.logs.observations import Observations, read_observations
from agents.latent.logs.ordering import ends, episode_of_each_row, order_of_rows
from agents.latent.logs.roles import (
    HEADINGS,
    Names,
    Roles,
    assign_roles,
    find,
    is_named_as_observation,
    listed,
)

Observed = Literal["before", "after"]


def read_log(
    path: str | PathLike[str] | pd.DataFrame,
    *,
    episode: Names = None,
    time: Names = None,
    action: Names = None,
    observation: Names = None,
    reward: Names = None,
    terminated: Names = None,
    truncated: Names = None,
    observed: Observed | None = None,
    time_limit: int | None = None,
    real: Names = None,
    categorical: Names = None,
    action_names: Iterable[object] | None = None,
    observation_names: Iterable[object] | None = None,
) -> Episodes:
    """Read a CSV file or a DataFrame that has a row for each step. The result's `description` says how.

    The keywords from `episode` to `truncated` name the columns in each role. Without one, the column with a
    usual name takes the role, and `[]` says that the log has none.

    Args:
        observed: Whether a row's observation came "before" or "after" its action.
        time_limit: An episode with this many steps was cut short, even if it is marked as done.
        real: Columns of the observation to read as real numbers.
        categorical: Columns of the observation to read as names.
        action_names: All the actions, in the order that the model should have them.
        observation_names: The same for an observation that is one column of names.
    """
    observed = checked("observed", observed, Observed | None)
    time_limit = checked("time_limit", time_limit, int | None, least=1)
    given = {"episode": episode, "time": time, "action": action, "observation": observation}
    given |= {"reward": reward, "terminated": terminated, "truncated": truncated}
    try:
        table = _table(path, given.values())
        header = [*table.columns]
        roles = assign_roles(header, given)
        actions = _actions(table, roles)
        labels = episode_of_each_row(table, roles, actions.notna().to_numpy())
        order = order_of_rows(table, roles, labels, time_is_given=time is not None)
        rows = _Rows(table.iloc[order], roles, labels[order], actions.iloc[order])
        kinds = find(header, real), find(header, categorical)
        seen, rewards = read_observations(rows.table, roles, *kinds, observation_names)
        episodes = rows.episodes(seen, rewards, observed, time_limit, action_names)
    except ValueError as error:
        raise ValueError(f"{'the log' if isinstance(path, pd.DataFrame) else path}: {error}") from None
    if unused := roles.unused(header):
        warnings.warn(f"these columns were not used: {', '.join(unused)}", stacklevel=2)
    if observation is None and not any(map(is_named_as_observation, roles.observation)):
        warnings.warn(
            f"these columns were taken as the observation: {', '.join(roles.observation)}", stacklevel=2
        )
    return episodes


def _table(source: str | PathLike[str] | pd.DataFrame, given: Iterable[Names]) -> pd.DataFrame:
    if not isinstance(source, pd.DataFrame):
        headings = HEADINGS | {heading(name) for names in given for name in listed(names)}
        return read_table(Path(source).expanduser(), headings, MAX_STEPS)
    if len(source) > MAX_STEPS:
        raise ValueError(f"it has {len(source):,} rows; the limit is {MAX_STEPS:,}")
    labels = [name for name in source.index.names if name is not None and name not in source.columns]
    table = source.reset_index(labels).reset_index(drop=True).rename(columns=str).rename_axis("row")
    return table.dropna(how="all")


def _actions(table: pd.DataFrame, roles: Roles) -> pd.Series:
    """Each row's action. A word such as "none" names an action only in a row that has a reward."""
    if table.empty:
        raise ValueError("it has no row with an action")
    if not roles.action:
        return pd.Series("wait", table.index, "category", name="action")
    first, *others = (names(table[name], MISSING - {"null"}) for name in roles.action)
    actions = (
        first.str.cat([other.astype(object) for other in others], sep=" ").astype("category")
        if others
        else first
    )
    vague = actions.isin([name for name in actions.cat.categories if name.lower() in MISSING_NUMBER])
    if roles.reward and vague.any():
        unpaid = names(table[roles.reward[0]][vague], MISSING_NUMBER).isna()
        actions = actions.mask(unpaid.reindex(table.index, fill_value=False))
    if actions.isna().all():
        raise ValueError("it has no row with an action")
    return actions


class _Rows:
    """A log's rows in order. The first or the last of an episode may hold an observation alone."""

    def __init__(self, table: pd.DataFrame, roles: Roles, labels: np.ndarray, actions: pd.Series) -> None:
        self.table, self.roles, self.labels, self.actions = table, roles, labels, actions
        self.is_step = actions.notna().to_numpy()
        self.is_first = np.append(True, labels[1:] != labels[:-1])
        self.is_last = np.roll(self.is_first, -1)

    def episodes(
        self,
        seen: Observations,
        rewards: np.ndarray,
        observed: Observed | None,
        time_limit: int | None,
        action_names: Iterable[object] | None,
    ) -> Episodes:
        observed = self._observed(observed)
        self._check(rewards, observed)
        terminated = self._terminated(time_limit)
        firsts, following = self._observation_rows(seen, observed)
        # An unknown last symbol would tell the model that time is up, where the episode was only cut short.
        kept = self.is_step & ((following >= 0) | terminated[self.labels] | (not seen.are_symbols))
        lengths = np.bincount(self.labels[kept], minlength=len(terminated))
        if not kept.any():
            raise ValueError("no action in it is followed by an observation")
        action_names, (actions,) = numbered([self.actions], action_names, MAX_ACTIONS)
        return Episodes(
            actions=actions[kept],
            rewards=rewards[kept],
            lengths=lengths[lengths > 0],
            terminated=terminated[lengths > 0],
            action_names=action_names,
            description=describe(self.roles, [*self.table.columns], seen, observed),
            **seen.fields(firsts[lengths > 0], following[kept]),
        )

    def _observed(self, given: Observed | None) -> Observed:
        roles, header = self.roles, [*self.table.columns]
        if roles.next_observation:
            return "before"
        if given or not roles.observation or not roles.action:
            return given or "after"
        if not self.is_step.all():
            return "after" if (self.is_first & ~self.is_step).any() else "before"
        stands_first = header.index(roles.observation[0]) < header.index(roles.action[0])
        is_offline_rl = heading(roles.observation[0]).startswith("observations")  # D4RL, Minari and SB3
        if stands_first != is_offline_rl:
            raise ValueError(
                f"it does not say when {', '.join(roles.observation)} was seen. If a row's action was chosen "
                'on seeing it, give observed="before". If it followed that action, give observed="after"'
            )
        return "before" if is_offline_rl else "after"

    def _check(self, rewards: np.ndarray, observed: Observed) -> None:
        place, may_lack = ("first", self.is_first) if observed == "after" else ("last", self.is_last)
        is_last_step = self.is_last | np.roll(self.is_last & ~self.is_step, -1)
        is_paid = np.nan_to_num(rewards) != 0
        faults = [
            (
                ~self.is_step & (~may_lack | is_paid),
                f"only an episode's {place} row, with no reward, may lack its action",
            ),
            (self.is_step & np.isnan(rewards), "the reward is missing"),
            (
                np.roll(ends(self.table, self.roles) & ~is_last_step, 1),
                "its episode has already ended; give each episode a label of its own",
            ),
        ]
        for wrong, why in faults:
            if wrong.any():
                raise ValueError(f"{self.table.index.name} {self.table.index[wrong.argmax()]}: {why}")

    def _terminated(self, time_limit: int | None) -> np.ndarray:
        """For each episode."""
        roles, lengths = self.roles, np.bincount(self.labels, self.is_step)
        terminated, truncated, done = (
            np.bincount(self.labels, flags(self.table, role)) > 0
            for role in (roles.terminated, roles.truncated, roles.done)
        )
        if time_limit is not None:
            if lengths.max() > time_limit:
                raise ValueError(f"an episode has {lengths.max():.0f} steps, and time_limit is {time_limit}")
            return (terminated | done & ~truncated) & (lengths < time_limit)
        if roles.terminated:
            return terminated
        longest = lengths == lengths.max()
        piled_up = longest.all() or longest.sum() > 2 * (lengths == lengths.max() - 1).sum() + 2
        if not roles.truncated and done[longest].all() and piled_up:
            limit, name = int(lengths.max()), roles.done[0]
            raise ValueError(
                f"{longest.sum():,} of {len(lengths):,} episodes are {name} after exactly {limit} steps. "
                f"If a time limit cut them short, give time_limit={limit}. "
                f"If the task itself ended there, give terminated={name!r}"
            )
        return done & ~truncated

    def _observation_rows(self, seen: Observations, observed: Observed) -> tuple[np.ndarray, np.ndarray]:
        """Where in `seen` each episode's first observation is, and the one after each row's action."""
        rows = np.arange(len(self.table))
        if observed == "after":
            return np.where(self.is_step, -1, rows)[self.is_first], rows
        if not self.roles.next_observation:
            return rows[self.is_first], np.where(self.is_last, -1, rows + 1)
        before, after = seen.values[1 : len(rows)], seen.values[len(rows) : -2]
        differ = ~np.isclose(before, after, equal_nan=True) & ~self.is_last[:-1, None]
        for row, sensor in np.argwhere(differ)[:1]:
            why = f"it should be the {self.roles.next_observation[sensor]} of the step before"
            refuse(self.table[self.roles.observation[sensor]], self.table.index[row + 1], why)
        return rows[self.is_first], rows + len(rows)


def describe(roles: Roles, header: list[str], seen: Observations, observed: Observed) -> str:
    """A line for each role."""
    lines = {role: ", ".join(columns) for role, columns in roles._asdict().items() if columns}
    kinds = []
    for column, values in zip(seen.columns, seen.values[:-1].T, strict=True):
        kind = "real" if column.categories is None else f"{len(column.categories):,} categories"
        gaps = np.isnan(values).sum()
        kinds.append(f"{column.name} ({kind}{f', {gaps:,} missing' if gaps else ''})")
    lines["observation"] = f"{', '.join(kinds)}, seen {observed} the row's action" if kinds else "none"
    lines["not used"] = ", ".join(roles.unused(header)) or "nothing"
    return "\n".join(f"{role.replace('_', ' ')}: {text}" for role, text in lines.items())
