"""A plan in words."""

from __future__ import annotations

from itertools import pairwise, product

import numpy as np

from agents.latent.advice.picture import shown_states
from agents.latent.advice.planning import SituatedPlan
from agents.latent.advice.study import Study
from agents.latent.conditions import Split
from agents.latent.episodes import Column

PERCENTS = np.linspace(0, 1, 101, dtype=np.float32)[:, None]


def policy_in_words(study: Study, plan: SituatedPlan) -> list[list[str]]:
    """A table with its header: what the plan does when it is sure of a state, and when it is between two."""
    states, names, actions = shown_states(study, plan), study.state_names, study.episodes.action_names
    sure, groups = np.eye(study.model.n_states, dtype=np.float32), _group_names(study)
    rows = [["When it is", *groups]]
    for state in states:
        chosen = (plan.actions_in(sure[[state]], group)[0] for group in range(len(groups)))
        rows.append([f"sure of {names[state]}", *(actions[action] for action in chosen)])
    for first, second in pairwise(states):
        beliefs = (1 - PERCENTS) * sure[first] + PERCENTS * sure[second]
        lines = [plan.actions_in(beliefs, group) for group in range(len(groups))]
        if np.ptp(lines, axis=1).any():
            situation = f"between {names[first]} and {names[second]}, by the probability of {names[second]}"
            rows.append([situation, *(_thresholds(line, actions) for line in lines)])
    if masks := study.episodes.masks:
        limits = (
            f"{action} unless {column}"
            for action, column in zip(actions, masks.columns, strict=True)
            if column
        )
        rows.append(["in any state", *[f"never {', or '.join(limits)}"] * len(groups)])
    return rows


def _thresholds(line: np.ndarray, actions: tuple[str, ...]) -> str:
    changes = np.flatnonzero(np.diff(line)) + 1
    return "; ".join(
        [actions[line[0]], *(f"{actions[line[percent]]} from {percent}%" for percent in changes)]
    )


def _group_names(study: Study) -> list[str]:
    columns = study.episodes.context_columns
    by_split = [_bin_names(split, columns[split.column]) for split in study.model.conditions.splits]
    return ["Action" + (" for " if parts else "") + " and ".join(parts) for parts in product(*by_split)]


def _bin_names(split: Split, column: Column) -> list[str]:
    if column.categories is not None:
        members = (np.array(column.categories)[split.bins == each] for each in range(split.n_bins))
        return [f"{column.name} {' or '.join(own) if len(own) < 4 else '(the rest)'}" for own in members]
    edges = [f"{edge:,.4g}" for edge in split.edges]
    ranges = [
        f"under {edges[0]}",
        *(f"{low} to {high}" for low, high in pairwise(edges)),
        f"over {edges[-1]}",
    ]
    return [f"{column.name} {each}" for each in ranges]
