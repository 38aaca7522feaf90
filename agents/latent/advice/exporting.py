"""The tables of a policy, and the file that holds them together with its code."""

from __future__ import annotations

import inspect
import json
from pathlib import Path

import numpy as np

from agents.core.storage import replacing
from agents.latent.advice import policy
from agents.latent.episodes import GAP, Column, Episodes
from agents.latent.fitted import FittedModel
from agents.latent.sensors.channels import spans
from agents.planning.point_based import AlphaVectors


def policy_tables(fitted: FittedModel, plan: AlphaVectors, episodes: Episodes, sees_rewards: bool) -> str:
    """As JSON. Channels that say nothing of the state are left out, with the columns that only they need."""
    factors, events = fitted.factors, fitted.events
    tables = [factors.sensors[:, span] for span in spans(fitted.channels)]
    telling = [pair for pair in zip(fitted.channels, tables, strict=True) if np.ptp(pair[1], axis=2).any()]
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
            "log_chances": table[:1] if (table == table[0]).all() else table,
        }
        for channel, table in telling
    ]
    content = {
        "actions": episodes.action_names,
        "columns": dict(columns),
        "has_symbols": has_symbols,
        "gap": GAP,
        "start": factors.start[:-1],
        "transition": factors.transition,
        "emission": factors.emission,
        "events": np.column_stack(events[:3]) if sees_rewards else [],
        "reward": factors.reward if sees_rewards else [],
        "reward_edges": fitted.reward_edges,
        "reward_range": [episodes.rewards.min(), episodes.rewards.max()],
        "is_cost": episodes.is_cost,
        "channels": channels,
        "vectors": plan.vectors,
        "choices": plan.actions,
    }
    return json.dumps(content, default=_listed)


def write_policy(path: Path, tables: str) -> None:
    """The log's names are inside one string literal, so none of them can become code."""
    source = inspect.getsource(policy).replace('TABLES = "{}"', f"TABLES = {tables!r}", 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        partial.write_text(source, "ascii")


def _listed(array: np.ndarray) -> list:
    """A float32 gets only the digits that it has."""
    return (array.astype(str).astype(float) if array.dtype == np.float32 else array).tolist()
