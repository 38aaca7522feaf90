"""A log's rows in order, and the rows of other tools' logs that only look like steps."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from agents.core.tables import MISSING, MISSING_NUMBER, heading
from agents.latent.logs.cells import flags, names
from agents.latent.logs.options import Observed, Options
from agents.latent.logs.ordering import ends, label_of_each_row, order_of_rows, parted
from agents.latent.logs.roles import Roles
from agents.latent.logs.times import Times, read_times

FEW_ENDINGS = 3  # show no habit of a log


@dataclass(frozen=True)
class Rows:
    """The first or the last row of an episode may hold an observation alone, and then has no action."""

    table: pd.DataFrame
    roles: Roles
    labels: np.ndarray
    actions: pd.Series
    rewards: np.ndarray
    times: Times | None
    observed: Observed

    @property
    def is_step(self) -> np.ndarray:
        return self.actions.notna().to_numpy()

    @property
    def is_first(self) -> np.ndarray:
        return np.append(True, self.labels[1:] != self.labels[:-1])

    @property
    def is_last(self) -> np.ndarray:
        return np.roll(self.is_first, -1)

    def take(self, rows: np.ndarray) -> Rows:
        return replace(
            self,
            table=self.table.iloc[rows],
            labels=np.unique(self.labels[rows], return_inverse=True)[1],
            actions=self.actions.iloc[rows],
            rewards=self.rewards[rows],
            times=self.times and self.times.take(rows),
        )

    def without_actions(self, padding: np.ndarray) -> Rows:
        return replace(self, actions=self.actions.mask(padding), rewards=np.where(padding, 0, self.rewards))

    def check(self, wrong: np.ndarray, why: str) -> None:
        if wrong.any():
            raise ValueError(f"{self.table.index.name} {self.table.index[wrong.argmax()]}: {why}")


def ordered_rows(
    table: pd.DataFrame, roles: Roles, rewards: np.ndarray, options: Options, time_is_given: bool
) -> Rows:
    actions = _actions(table, roles)
    if options.independent:
        rows = Rows(table, roles, np.arange(len(table)), actions, rewards, None, options.observed or "before")
    else:
        rows = _in_episodes(table, roles, actions, rewards, options, time_is_given)
    if roles.is_reward_read:
        rows = _paid_by_readings(rows)
    place, may_lack = ("first", rows.is_first) if rows.observed == "after" else ("last", rows.is_last)
    is_paid = np.nan_to_num(rows.rewards) != 0
    why = f"only an episode's {place} row, with no reward, may lack its action"
    rows.check(~rows.is_step & (~may_lack | is_paid), why)
    rows.check(rows.is_step & np.isnan(rows.rewards), "the reward is missing")
    return rows


def _in_episodes(
    table: pd.DataFrame,
    roles: Roles,
    actions: pd.Series,
    rewards: np.ndarray,
    options: Options,
    time_is_given: bool,
) -> Rows:
    is_rlds = roles.are_rlds and options.observed != "after"
    has_action = actions.notna().to_numpy() & ~(is_rlds & flags(table, roles.done))
    labels = label_of_each_row(table, roles, has_action)
    times = read_times(table, roles.time[0], options) if roles.time else None
    if roles.env and times and _restarts(times, labels, ends(table, roles)):
        times = None
    order = order_of_rows(table, roles, labels, has_action, times, options, time_is_given)
    rows, streams = Rows(table, roles, labels, actions, rewards, times, "before").take(order), 0 * labels
    if roles.env or (roles.episode and options.autoreset is not None):  # a label may then be an env's
        streams = rows.labels
        rows = replace(rows, labels=parted(rows.table, roles, has_action[order], streams))
    if is_rlds:
        rows = _without_rlds_padding(rows, options)
    else:
        rows = replace(rows, observed=_observed(rows, options))
    return _without_resets(rows, streams, options)


def _restarts(times: Times, envs: np.ndarray, ending: np.ndarray) -> bool:
    """Whether they count the steps of each episode, and so cannot order the rows of an env."""
    table = pd.DataFrame({"time": times.values, "ending": ending}).groupby(envs)
    falls, follows_ending = table["time"].diff() < 0, table["ending"].shift(fill_value=False)
    return bool(
        falls.any() and (follows_ending | follows_ending.groupby(envs).shift(fill_value=False))[falls].all()
    )


def _paid_by_readings(rows: Rows) -> Rows:
    """A reading that is the reward pays the action that it followed."""
    if rows.observed == "before" and rows.roles.payment[0] in rows.roles.observation:
        if n_unpaid := (rows.is_last & rows.is_step).sum():
            warnings.warn(
                f"the last action of {n_unpaid:,} episodes is left out, since no reward follows it",
                stacklevel=4,
            )
        rows = replace(rows, rewards=np.roll(rows.rewards, -1)).without_actions(rows.is_last)
    return rows.without_actions(~rows.is_step)


def _actions(table: pd.DataFrame, roles: Roles) -> pd.Series:
    """Each row's action. A word such as "none" names an action only in a row that has a reward."""
    if not roles.action:
        return pd.Series("wait", table.index, "category", name="action")
    first, *others = (names(table[name], MISSING - {"null"}) for name in roles.action)
    actions = (
        first.str.cat([other.astype(object) for other in others], sep=" ").astype("category")
        if others
        else first
    )
    vague = actions.isin([name for name in actions.cat.categories if name.lower() in MISSING_NUMBER])
    if roles.payment and vague.any():
        unpaid = names(table[roles.payment[0]][vague], MISSING_NUMBER).isna()
        actions = actions.mask(unpaid.reindex(table.index, fill_value=False))
    if actions.isna().all():
        raise ValueError("it has no row with an action")
    return actions


def _observed(rows: Rows, options: Options) -> Observed:
    roles = rows.roles
    if roles.next_observation:
        return "before"
    if options.observed or not (roles.observation or roles.context) or not roles.action:
        return options.observed or "after"
    if not rows.is_step.all():
        return "after" if (rows.is_first & ~rows.is_step).any() else "before"
    if not roles.observation:  # context that changes is known before its row's action, as a rule
        return "before"
    is_offline_rl = heading(roles.observation[0]).startswith("observations")  # D4RL, Minari and SB3
    are_lone = rows.is_first.all() and len(rows.table) > FEW_ENDINGS  # what follows those is of no use
    if roles.has_observation_first(rows.table) != is_offline_rl or (are_lone and not is_offline_rl):
        raise _before_or_after(roles)
    return "before" if is_offline_rl else "after"


def _before_or_after(roles: Roles) -> ValueError:
    return ValueError(
        f"it does not say when {', '.join(roles.observation)} was seen. If a row's action was chosen "
        'on seeing it, give observed="before". If it followed that action, give observed="after"'
    )


def _without_rlds_padding(rows: Rows, options: Options) -> Rows:
    """In RLDS, an episode's last row holds only the last observation. Other tools reuse its headings."""
    padding = flags(rows.table, rows.roles.done)
    if options.observed is None and len(np.unique(np.nan_to_num(rows.rewards[padding]))) > 1:
        raise _before_or_after(rows.roles)
    return rows.without_actions(padding)


def _without_resets(rows: Rows, streams: np.ndarray, options: Options) -> Rows:
    """A vector env spends the step after each ending on a reset, which ignores the action and pays 0."""
    roles, ending = rows.roles, ends(rows.table, rows.roles)
    resets = rows.is_first & np.append(False, ending[:-1] & (np.diff(streams) == 0))
    if options.autoreset is None and _look_like_resets(rows, resets, ending):
        raise ValueError(
            "the row after each ending pays 0. If it is a vector env's reset, whose action was ignored, "
            "give autoreset=True. If it is a real step, give autoreset=False"
        )
    if not options.autoreset:
        return rows
    if roles.episode:  # each env's first episode has no reset, wherever its label puts it
        resets |= rows.is_first & (np.arange(len(resets)) > 0)
        resets &= rows.rewards == 0
    rows.check(resets & (rows.rewards != 0), "it follows an ending, so autoreset=True needs a reward of 0")
    if rows.observed == "after":
        return rows.without_actions(resets)
    if roles.next_observation or roles.episode:
        return rows.take(np.flatnonzero(~resets))
    rows = replace(rows, labels=rows.labels - resets)  # it shows the last observation of the episode before
    return rows.without_actions(resets).take(np.arange(len(resets)))


def _look_like_resets(rows: Rows, resets: np.ndarray, ending: np.ndarray) -> bool:
    roles, places = rows.roles, np.flatnonzero(resets)
    if len(places) < FEW_ENDINGS or not rows.is_step.all() or not roles.payment or roles.start:
        return False
    is_free = (rows.rewards[places] == 0) & ~ending[places]
    if roles.episode and is_free.mean() > 0.9 and rows.rewards[0] != 0:
        return True
    if not is_free.all():
        return False
    if roles.next_observation:
        shown, last = (
            rows.table[roles.observation].iloc[places],
            rows.table[roles.next_observation].iloc[places - 1],
        )
        return bool((shown.to_numpy() == last.to_numpy()).all())
    marks = [heading(name) for name in roles.terminated + roles.truncated]
    is_gymnasium = len(marks) == 2 and marks[0] in ("terminated", "termination", "terminations")
    return not roles.episode and (is_gymnasium or rows.rewards[0] != 0)
