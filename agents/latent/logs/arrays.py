"""Columns with an array in each cell, as D4RL, Minari and SB3 keep them, or with the text of one."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from agents.core.tables import MISSING, is_number, refuse
from agents.latent.episodes import check_column_count
from agents.latent.logs.roles import Roles

_ARRAY = re.compile(r"(?:array\(|tensor\()?\[(.*)\](?:,?\s*\w+=[^)]*)?\)?", re.DOTALL)
_PUNCTUATION = re.compile(r"np\.\w+|[\[\](),]|(?<=\d)\.(?![\deE])")
_WORDS = ("true", "false", "nan", "none", "...")


def spread_arrays(
    table: pd.DataFrame, roles: Roles, categorical: Collection[str]
) -> tuple[pd.DataFrame, Roles, dict[str, list[str]]]:
    """With a column for each entry of an array, and the new names of each column that had arrays."""
    parts = {
        name: table[name].map(_as_name) if name in categorical else _entries(table[name])
        for names in roles
        for name in names
        if _has_arrays(table[name])
    }
    if not parts:
        return table, roles, {}
    spread = pd.concat([parts.get(name, table.iloc[:, i]) for i, name in enumerate(table)], axis=1)
    spread.attrs = table.attrs
    renamed = {name: [*pd.DataFrame(part)] for name, part in parts.items()}
    roles = Roles(*([part for name in names for part in renamed.get(name, [name])] for names in roles))
    return spread, roles, renamed


def _has_arrays(column: pd.Series) -> bool:
    if not (column.dtype == object or pd.api.types.is_string_dtype(column)):
        return False
    cells = [cell for cell in column.iloc[:100] if not _is_missing(cell)]
    return bool(cells) and all(isinstance(cell, dict) or _listed(cell) is not None for cell in cells)


def _entries(column: pd.Series) -> pd.DataFrame:
    rows: dict[object, list] = {}
    width = None
    for line, cell in column.items():
        if _is_missing(cell):
            continue
        if (entries := _listed(cell)) is None:
            refuse(column, line, "it should be an array of numbers, or have a column for each value")
        if "..." in entries:
            refuse(
                column, line, "the array was cut short when it was printed, so write a column for each entry"
            )
        check_column_count(width := width or len(entries))
        if len(entries) != width:
            refuse(column, line, f"it should have {width} entries, as the first has")
        rows[line] = entries
    names = [column.name] if width == 1 else [f"{column.name}_{i}" for i in range(width or 0)]
    return pd.DataFrame([*rows.values()], [*rows], names).reindex(column.index)


def _listed(cell: object) -> list | None:
    """Its entries, or None if it is no array."""
    if not isinstance(cell, str):
        is_array = isinstance(cell, list) or (hasattr(cell, "shape") and not np.isscalar(cell))
        return np.asarray(cell).ravel().tolist() if is_array else None
    if not (found := _ARRAY.fullmatch(cell.strip())):
        return None
    words = _PUNCTUATION.sub(" ", found[1]).split()
    return words if words and all(word.lower() in _WORDS or is_number(word) for word in words) else None


def _as_name(cell: object) -> object:
    return cell if _is_missing(cell) else str(cell)


def _is_missing(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in MISSING | {"none"}
    return pd.api.types.is_scalar(cell) and bool(pd.isna(cell))
