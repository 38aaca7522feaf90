"""What a log says of each choice: which actions were allowed, and how likely the one that was taken was."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from agents.core.settings import unknown
from agents.core.tables import refuse
from agents.latent.episodes import Masks
from agents.latent.logs.cells import flags, name_of
from agents.latent.logs.roles import find
from agents.latent.logs.rows import Rows

CLEARLY = 5.0  # standard errors


def read_masks(
    rows: Rows, available: Mapping[str, str], names: tuple[str, ...], actions: np.ndarray, kept: np.ndarray
) -> Masks | None:
    if not available:
        return None
    columns: list[str | None] = [None] * len(names)
    allowed = np.ones((len(actions), len(names)), bool)
    for name, given in available.items():
        if name_of(name) not in names:
            raise unknown("action", name_of(name), names)
        action, (column,) = names.index(name_of(name)), find([*rows.table], given)
        columns[action], allowed[:, action] = column, _allowed(rows, column, actions == action, name)
    return Masks(tuple(columns), allowed[kept])


def _allowed(rows: Rows, column: str, is_taken: np.ndarray, name: str) -> np.ndarray:
    """A flag is about its row's action, unless the log shows that it came with the readings, after that."""
    own = flags(rows.table, [column])
    readings = [own] + [np.roll(own, 1) | rows.is_first] * (rows.observed == "after")
    allowed = min(readings, key=lambda each: (is_taken & ~each).sum())
    rows.check(is_taken & ~allowed, f"the action is {name!r}, though {column} is false")
    return allowed


def read_propensities(
    rows: Rows, measured: pd.DataFrame, actions: np.ndarray, kept: np.ndarray
) -> np.ndarray | None:
    if not rows.roles.propensity:
        return None
    name = rows.roles.propensity[0]
    values = measured[name].loc[rows.table.index[kept]]
    if not (is_valid := (values > 0) & (values <= 1)).all():
        refuse(rows.table[name], is_valid.idxmin(), "it should be a probability above 0")
    # Weighted by these, the rows of any one action stand for no more than the whole log.
    totals, squares = (np.bincount(actions[kept], values**-power) for power in (1.0, 2.0))
    if (totals > len(values) + CLEARLY * squares**0.5).any():
        raise ValueError(
            f"{name} does not fit the actions; it should be the probability of the row's own action"
        )
    return values.to_numpy()
