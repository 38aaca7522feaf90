"""The tables of a policy, and the file that holds them together with its code."""

from __future__ import annotations

import inspect
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agents.core.storage import replacing
from agents.latent.advice import policy
from agents.latent.advice.planning import SituatedPlan
from agents.latent.advice.study import Study
from agents.latent.conditional import ConditionalModel
from agents.latent.episodes import GAP, Column, Episodes
from agents.latent.sensors.channels import spans


def policy_tables(study: Study, plan: SituatedPlan) -> str:
    """As JSON."""
    model, episodes, sees_rewards = study.model, study.episodes, study.reads_rewards
    factors = [case.factors for case in model.cases]
    sensors, needed = _sensors(model, episodes)
    content = {
        "actions": episodes.action_names,
        "states": study.state_names,
        "start": [each.start[:-1] for each in factors[: model.conditions.n_groups]],
        "transition": [each.transition for each in factors],
        "emission": [each.emission for each in factors],
        "events": np.column_stack(model.average.events[:3]) if sees_rewards else [],
        "reward": [each.reward for each in factors] if sees_rewards else [],
        "reward_edges": model.average.reward_edges,
        "reward_range": [episodes.rewards.min(), episodes.rewards.max()],
        "is_cost": episodes.is_cost,
        "available": episodes.masks.columns if episodes.masks else [None] * len(episodes.action_names),
        "masks": plan.masks,
        "plans": plan.plans,
    }
    return json.dumps(content | sensors | _conditions(model, episodes, needed), default=_listed)


def _sensors(model: ConditionalModel, episodes: Episodes) -> tuple[dict[str, Any], list[int]]:
    """Channels that say nothing of the state are left out. The list has the columns that the others need."""
    fitted = model.average
    by_group = np.array([case.factors.sensors for case in model.cases[: model.conditions.n_groups]])
    tables = [by_group[:, :, span] for span in spans(fitted.channels)]
    telling = [pair for pair in zip(fitted.channels, tables, strict=True) if np.ptp(pair[1], axis=3).any()]
    needed = sorted({int(column) for channel, _ in telling for column in (channel.column, *channel.parents)})
    columns = [episodes.columns[i] for i in needed]
    if has_symbols := fitted.n_observations > 1:
        columns = [Column(episodes.symbol_column, episodes.observation_names)]
    channels = [
        {
            "column": needed.index(channel.column),
            "parents": [*map(needed.index, channel.parents)],
            "slopes": channel.slopes,
            "stands_in": channel.stands_in,
            "edges": channel.edges,
            "log_probabilities": _once(_once(table, axis=0), axis=1),
        }
        for channel, table in telling
    ]
    return {"columns": dict(columns), "has_symbols": has_symbols, "gap": GAP, "channels": channels}, needed


def _conditions(model: ConditionalModel, episodes: Episodes, sensors: list[int]) -> dict[str, Any]:
    """With only the context that bears on the tables, or on one of `sensors`."""
    conditions, clock = model.conditions, episodes.clock
    shifts = [shift for shift in conditions.shifts if shift.sensor in sensors]
    needed = conditions._replace(shifts=tuple(shifts)).columns
    durations = pd.Series(episodes.durations).groupby(episodes.actions).median()
    return {
        "context": dict(episodes.context_columns[i] for i in needed),
        "typical": conditions.typical[needed],
        "shifts": [(needed.index(column), sensors.index(sensor), *rest) for column, sensor, *rest in shifts],
        "splits": [(needed.index(column), *rest) for column, *rest in conditions.splits],
        "gap_edges": conditions.gap_edges,
        "time_column": [clock.column] if clock and conditions.n_gaps > 1 else [],
        "has_dates": clock and clock.has_dates,
        "time_step": clock and clock.unit,
        "usual_durations": durations.reindex(range(len(episodes.action_names)), fill_value=1).to_numpy(),
    }


def _once(table: np.ndarray, axis: int) -> np.ndarray:
    """With one row along an axis, if all are the same."""
    first = table.take([0], axis)
    return first if (table == first).all() else table


def write_policy(path: Path, tables: str) -> None:
    """The log's names are inside one string literal, so none of them can become code."""
    source = inspect.getsource(policy).replace('TABLES = "{}"', f"TABLES = {tables!r}", 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_text(source, "ascii")


def _listed(array: np.ndarray) -> list:
    """A float32 gets only the digits that it has."""
    return (array.astype(str).astype(float) if array.dtype == np.float32 else array).tolist()
