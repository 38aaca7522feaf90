"""From a log's ordered rows to its steps."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

import numpy as np

from agents.core.tables import refuse
from agents.latent.episodes import MAX_ACTIONS, Episodes
from agents.latent.logs.cells import numbered
from agents.latent.logs.endings import terminations
from agents.latent.logs.gaps import check_gaps
from agents.latent.logs.observations import Observations
from agents.latent.logs.options import Options
from agents.latent.logs.rows import Rows


def episodes_of(
    rows: Rows, seen: Observations, options: Options, action_names: Iterable[object] | None
) -> Episodes:
    check_gaps(rows)
    terminated = terminations(rows, options)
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
    return Episodes(
        actions=actions[kept],
        rewards=rows.rewards[kept],
        lengths=lengths[lengths > 0],
        terminated=terminated[lengths > 0],
        action_names=action_names,
        is_cost=bool(rows.roles.cost),
        description=_description(rows, seen, terminated),
        **seen.fields(firsts[lengths > 0], following[kept]),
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


def _description(rows: Rows, seen: Observations, terminated: np.ndarray) -> str:
    """A line for each role."""
    lines = {role: ", ".join(columns) for role, columns in rows.roles._asdict().items() if columns}
    kinds = []
    for column, values in zip(seen.columns, seen.values[:-1].T, strict=True):
        kind = "real" if column.categories is None else f"{len(column.categories):,} categories"
        gaps = np.isnan(values).sum()
        kinds.append(f"{column.name} ({kind}{f', {gaps:,} missing' if gaps else ''})")
    lines["observation"] = f"{', '.join(kinds)}, seen {rows.observed} the row's action" if kinds else "none"
    lines["endings"] = f"{terminated.sum():,} terminated, {(~terminated).sum():,} cut short"
    lines["not used"] = ", ".join(rows.roles.unused([*rows.table])) or "nothing"
    return "\n".join(f"{role.replace('_', ' ')}: {text}" for role, text in lines.items())
