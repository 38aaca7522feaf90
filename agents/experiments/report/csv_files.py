"""CSV files that survive a visit to a spreadsheet: what cannot be read for certain is named by its cell."""

import csv
import io
import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from agents.experiments.storage import write_text

MAX_BYTES = 2**30
MAX_TITLE_LINES = 20
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–"}
_FORMULA = r"'*[=+\-@\t\r]"
_SPELLINGS = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " ", "’": " ", "'": " "})


def write_csv(path: Path, frame: pd.DataFrame, float_format: str | None = None) -> None:
    """A spreadsheet would run text that starts like a formula, so such text gets a quote mark first."""
    texts = frame.select_dtypes(exclude=["number", "bool"])
    quoted = {name: texts[name].map(_quoted, na_action="ignore") for name in texts}
    safe = frame.assign(**quoted).rename(columns=_quoted)
    write_text(path, safe.to_csv(index=False, float_format=float_format, lineterminator="\n"))


def read_csv(path: Path, kinds: Mapping[str, type], required: Collection[str]) -> pd.DataFrame:
    """The columns of `kinds`, as text or floats, indexed by line. An `int` must be whole or missing."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        cells = _cells(path.read_text("utf-8-sig"), kinds, required)
        numeric = [name for name in cells if kinds[name] is not str]
        mark = _decimal_mark({cell for name in numeric for cell in cells[name].unique()})
        for name in cells:
            column = cells[name]
            cells[name] = _numbers(column, kinds[name], mark) if name in numeric else column.map(_unquoted)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None
    absent = {name: "" if kind is str else math.nan for name, kind in kinds.items() if name not in cells}
    return cells.assign(**absent)[list(kinds)]


def _quoted(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell


def _unquoted(cell: str) -> str:
    return cell[1:] if re.match(f"'{_FORMULA}", cell) else cell


def _heading(cell: str) -> str:
    return "_".join(_unquoted(cell.strip()).lower().split())


def _cells(text: str, names: Collection[str], required: Collection[str]) -> pd.DataFrame:
    skipped, delimiter = _find_header(text, required)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    numbered = ((reader.line_num, row) for row in reader)
    rows = {line: row for line, row in numbered if line > skipped and "".join(row).strip()}
    header = [_heading(cell) for cell in rows.pop(min(rows))]
    lengths = set(map(len, rows.values()))
    if len(lengths) == 1 and not any(cell.strip() for row in rows.values() for cell in row[len(header) :]):
        header += [""] * (min(lengths) - len(header))  # every row ends in a delimiter
    for line, row in rows.items():
        if len(row) != len(header):
            hint = "; write 1,200 as 1200" if len(row) > len(header) and delimiter == "," else ""
            raise ValueError(f"line {line} has {len(row)} cells, but the header has {len(header)}{hint}")
    if twice := [name for name in names if header.count(_heading(name)) > 1]:
        raise ValueError(f"the header has {twice[0]} twice")
    places = {name: header.index(_heading(name)) for name in names if _heading(name) in header}
    columns = {name: [row[place].strip() for row in rows.values()] for name, place in places.items()}
    return pd.DataFrame(columns, index=list(rows), dtype=object)


def _find_header(text: str, required: Collection[str]) -> tuple[int, str]:
    """How many lines stand above the header, and its delimiter."""
    lines = text.split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    candidates = []
    for place, line in enumerate(lines):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            lacking = [name for name in required if _heading(name) not in map(_heading, cells)]
            candidates.append((len(lacking), place, delimiter, lacking))
    _, place, delimiter, lacking = min(candidates)
    if lacking:
        raise ValueError(f"it has no column {', '.join(lacking)}")
    return place, delimiter


def _decimal_mark(cells: set[str]) -> str | None:
    """The point or the comma, if some cell can be read with that one alone. Points win a conflict."""
    for mark, other in (".,", ",."):
        if any(mark in cell and _parse(cell, other) is None and _parse(cell, mark) for cell in cells):
            return mark
    return None


def _parse(cell: str, mark: str) -> float | None:
    """The number, given the decimal mark. The other mark, or a space, may set off thousands."""
    cell, separators = cell.translate(_SPELLINGS), " ," if mark == "." else " ."
    if grouped := re.match(rf"[+-]?[1-9]\d{{0,2}}([{separators}]\d{{3}})+(?![\deE])", cell):
        cell = re.sub(f"[{separators}]", "", grouped[0]) + cell[grouped.end() :]
    try:
        return None if separators[1] in cell or "_" in cell else float(cell.replace(mark, "."))
    except ValueError:
        return None


def _numbers(column: pd.Series, kind: type, mark: str | None) -> pd.Series:
    values = {}
    for line, cell in column.drop_duplicates().items():
        try:
            values[cell] = math.nan if cell.lower() in _MISSING else _number(cell, kind, mark)
        except ValueError as error:
            raise ValueError(f"line {line} has {cell!r} as {column.name}; {error}") from None
    return column.map(values).astype(float)


def _number(cell: str, kind: type, mark: str | None) -> float:
    if kind is int:  # a count of 4.000 may be 4 or 4000, whatever the other cells say
        readings = {value for m in ".," if (value := _parse(cell, m)) is not None and value.is_integer()}
        if len(readings) > 1 and mark is not None and mark not in cell:
            readings = {max(readings, key=abs)}
    elif mark is None and "," in cell and _parse(cell, ".") is not None:
        raise ValueError("its comma may mark decimals or thousands, so write it without one")
    else:
        readings = {
            value for value in [_parse(cell, mark or ("," if "," in cell else "."))] if value is not None
        }
    if len(readings) != 1:
        raise ValueError(f"it should be a {'whole number in plain digits' if kind is int else 'number'}")
    return readings.pop()
