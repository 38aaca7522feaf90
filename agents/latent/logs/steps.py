"""From a log's ordered rows to its steps."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from agents.core.tables import refuse
from agents.latent.episodes import MAX_ACTIONS, Episodes
from agents.latent.logs.cells import numbered
from agents.latent.logs.choices import read_masks, read_propensities
from agents.latent.logs.context import context_fields
from agents.latent.logs.endings import terminations
from agents.latent.logs.gaps import read_clock
from agents.latent.logs.observations import Observations
from agents.latent.logs.options import Options
from agents.latent.logs.rows import Rows


def episodes_of(
    rows: Rows,
    seen: Observations,
    known: Observations,
    measured: pd.DataFrame,
    options: Options,
    action_names: Iterable[object] | None,
    available: Mapping[str, str],
) -> Episodes:
    """`known` is the context, and `measured` has the log's columns of numbers."""
    clock = read_clock(rows, options.time_step)
    terminated = terminations(rows, options, clock)
    firsts, following = _observation_rows(rows, seen)
    # An unknown last symbol would tell the model that time is up, where the episode was only cut short.
    kept = rows.is_step & ((following >= 0) | terminated[rows.labels] | (not seen.are_symbols))
    if not kept.any():
        raise ValueError(
            "no action in it is followed by an observation; "
            "if each row is an episode of its own, give independent=True"
        )
    if n_dropped := (rows.is_step & ~kept).sum():
        warnings.warn(
            f"the last action of {n_dropped:,} episodes is left out, since no observation follows it",
            stacklevel=3,
        )
    lengths = np.bincount(rows.labels[kept], minlength=len(terminated))
    action_names, (actions,) = numbered([rows.actions], action_names, MAX_ACTIONS)
    has_steps = lengths > 0
    episodes = Episodes(
        actions=actions[kept],
        rewards=rows.rewards[kept],
        lengths=lengths[has_steps],
        terminated=terminated[has_steps],
        action_names=action_names,
        is_cost=bool(rows.roles.cost),
        masks=read_masks(rows, available, action_names, actions, kept),
        clock=clock and clock._replace(starts=clock.starts[has_steps], durations=clock.durations[kept]),
        propensities=read_propensities(rows, measured, actions, kept),
        description=_description(rows, seen, known, terminated, options),
        **seen.fields(firsts[has_steps], following[kept]),
        **context_fields(rows, known, kept, has_steps),
    )
    is_read = bool(episodes.columns) and (rows.roles.is_reward_read or _has_copy_of_reward(episodes))
    return replace(episodes, reward_is_read=True) if is_read else episodes


def _has_copy_of_reward(episodes: Episodes) -> bool:
    if np.ptp(episodes.rewards) == 0:
        return False
    return any(
        np.array_equal(episodes.rewards, sign * own) for own in episodes.readings.T for sign in (1, -1)
    )


def _observation_rows(rows: Rows, seen: Observations) -> tuple[np.ndarray, np.ndarray]:
    """Where in `seen` each episode's first observation is, and the one after each row's action."""
    places, roles = np.arange(len(rows.table)), rows.roles
    if rows.observed == "after":
        return np.where(rows.is_step, -1, places)[rows.is_first], places
    if not roles.next_observation:
        return places[rows.is_first], np.where(rows.is_last, -1, places + 1)
    before, after = seen.values[1 : len(places)], seen.values[len(places) : -2]
    differ = ~np.isclose(before, after, equal_nan=True) & ~rows.is_last[:-1, None]
    for row, sensor in np.argwhere(differ)[:1]:
        why = f"it should be the {roles.next_observation[sensor]} of the step before"
        refuse(rows.table[roles.observation[sensor]], rows.table.index[row + 1], why)
    return places[rows.is_first], places + len(places)


def _description(
    rows: Rows, seen: Observations, known: Observations, terminated: np.ndarray, options: Options
) -> str:
    """A line for each role."""
    lines = {role: ", ".join(columns) for role, columns in rows.roles._asdict().items() if columns}
    if options.time_step not in (None, "row"):
        lines["time"] += f", in time steps of {options.time_step}"
    if known.columns:
        lines["context"] = _kinds(known)
    lines["observation"] = (
        f"{_kinds(seen)}, seen {rows.observed} the row's action" if seen.columns else "none"
    )
    lines["endings"] = f"{terminated.sum():,} terminated, {(~terminated).sum():,} cut short"
    lines["not used"] = ", ".join(rows.roles.unused([*rows.table])) or "nothing"
    return "\n".join(f"{role.replace('_', ' ')}: {text}" for role, text in lines.items())


def _kinds(seen: Observations) -> str:
    kinds = []
    for column, values in zip(seen.columns, seen.values[:-1].T, strict=True):
        kind = "real" if column.categories is None else f"{len(column.categories):,} categories"
        gaps = np.isnan(values).sum()
        kinds.append(f"{column.name} ({kind}{f', {gaps:,} missing' if gaps else ''})")
    return ", ".join(kinds)
