"""A report's CSV files, which survive a visit to a spreadsheet."""

import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from agents.core.tables import heading, numbers, read_table
from agents.experiments.storage import write_text

_FORMULA = r"'*[=+\-@\t\r]"


def write_csv(path: Path, frame: pd.DataFrame, float_format: str | None = None) -> None:
    """A spreadsheet would run text that starts like a formula, so such text gets a quote mark first."""
    texts = frame.select_dtypes(exclude=["number", "bool"])
    quoted = {name: texts[name].map(_quoted, na_action="ignore") for name in texts}
    safe = frame.assign(**quoted).rename(columns=_quoted)
    write_text(path, safe.to_csv(index=False, float_format=float_format, lineterminator="\n"))


def read_csv(path: Path, kinds: Mapping[str, type], required: Collection[str]) -> pd.DataFrame:
    """The columns of `kinds`, as text or floats, indexed by line. An `int` must be whole or missing."""
    try:
        cells = _columns(read_table(path, [*map(heading, required)]), kinds, required)
        numeric = [name for name in cells if kinds[name] is not str]
        values = numbers(cells[numeric], whole=[name for name in numeric if kinds[name] is int])
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    cells = cells.map(lambda cell: _unquoted(cell.strip())).assign(**values)
    absent = {name: "" if kind is str else math.nan for name, kind in kinds.items() if name not in cells}
    return cells.assign(**absent)[list(kinds)]


def _quoted(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell


def _unquoted(cell: str) -> str:
    return cell[1:] if re.match(f"'{_FORMULA}", cell) else cell


def _columns(table: pd.DataFrame, names: Collection[str], required: Collection[str]) -> pd.DataFrame:
    header = [*map(heading, table.columns)]
    if lacking := [name for name in required if heading(name) not in header]:
        raise ValueError(f"it has no column {', '.join(lacking)}")
    if twice := [name for name in names if header.count(heading(name)) > 1]:
        raise ValueError(f"the header has {twice[0]} twice")
    present = [name for name in names if heading(name) in header]
    return table.iloc[:, [header.index(heading(name)) for name in present]].set_axis(present, axis=1)
