"""The observations of a log: one column of names, or sensors."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from agents.core.tables import numbers, refuse
from agents.latent.episodes import (
    ENDING,
    GAP,
    MAX_OBSERVATIONS,
    READING,
    UNOBSERVED,
    Column,
    check_column_count,
)
from agents.latent.logs.cells import is_real, names, numbered
from agents.latent.logs.roles import Roles


class Observations(NamedTuple):
    """`values` has a row for each row of the log, then for each next observation, and last, one of NaN."""

    columns: tuple[Column, ...]
    values: np.ndarray

    @property
    def are_symbols(self) -> bool:
        return len(self.columns) == 1 and self.columns[0].categories is not None

    def fields(self, firsts: np.ndarray, following: np.ndarray) -> dict[str, Any]:
        """Those of `Episodes`, from the row that begins each episode and the one after each step, or -1."""
        first_readings, readings = self.values[firsts], self.values[following]
        if not self.are_symbols:
            return {
                "observations": np.zeros(len(following), np.int64),
                "first_observations": np.where(np.isnan(first_readings).all(axis=1), UNOBSERVED, 0),
                "observation_names": READING if self.columns else ("nothing",),
                "columns": self.columns,
                "readings": readings,
                "first_readings": first_readings,
            }
        (column,), symbols = self.columns, readings[:, 0]
        observation_names = [*(column.categories or ())]
        for name, lacking in ((GAP, np.isnan(symbols) & (following >= 0)), (ENDING, following < 0)):
            if lacking.any():
                symbols[lacking] = len(observation_names)
                observation_names.append(name)
        return {
            "observations": symbols.astype(np.int64),
            "first_observations": np.nan_to_num(first_readings[:, 0], nan=UNOBSERVED).astype(np.int64),
            "observation_names": tuple(observation_names),
            "symbol_column": column.name,
        }


def real_columns(
    table: pd.DataFrame, roles: Roles, real: list[str], categorical: list[str], has_order: bool
) -> list[str]:
    """The sensors and the context that are given as `real`, and those whose cells say so."""
    sensors = roles.observation
    check_column_count(max(len(sensors), len(roles.context)))
    for name in real + categorical:
        if name not in sensors + roles.context or (name in real and name in categorical):
            raise ValueError(f"{name} should be a sensor or context, and either real or categorical")
    if has_order and (len(sensors) != 1 or sensors[0] in real):
        raise ValueError("observation_names needs an observation that is one column of categories")
    guessed = [name for name in sensors * (not has_order) + roles.context if name not in real + categorical]
    return real + [name for name in guessed if is_real(table[name], is_alone=sensors == [name])]


def measure(cells: pd.DataFrame, decimal: str | None) -> pd.DataFrame:
    """Give all of a log's numbers at once, since together they tell how a decimal is marked."""
    values = numbers(cells, decimal=decimal).reindex(cells.index)
    for name in values:
        if (infinite := np.isinf(values[name])).any():
            refuse(cells[name], infinite.idxmax(), "it should be a finite number")
    return values


def read_observations(
    table: pd.DataFrame,
    sensors: list[str],
    followers: list[str],
    reals: pd.DataFrame,
    order: Iterable[object] | None = None,
) -> Observations:
    """`followers` are the columns of the next readings, if any. `reals` has the values of the real ones."""
    columns, reals = [], reals.loc[table.index]
    values = np.full((len(table) * (1 + bool(followers)) + 1, len(sensors)), np.nan)
    for i, name in enumerate(sensors):
        copies = [name, *followers[i : i + 1]]
        if name in reals:
            columns.append(Column(name))
            values[:-1, i] = np.concatenate([reals[copy] for copy in copies])
        else:
            categories, codes = numbered([names(table[copy]) for copy in copies], order, MAX_OBSERVATIONS)
            columns.append(Column(name, categories))
            values[:-1, i] = np.where((joined := np.concatenate(codes)) < 0, np.nan, joined)
    return Observations(tuple(columns), values)
