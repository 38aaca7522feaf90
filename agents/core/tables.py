"""Tables as people save them. What cannot be read for certain is named by its line and its column."""

import csv
import io
import math
import re
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import NoReturn

import charset_normalizer
import pandas as pd
from xopen import xopen

MAX_BYTES, MAX_TITLE_LINES = 2**30, 20
DELIMITERS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of trust, since almost any bytes are valid cp1252
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"})
MISSING_NUMBER = MISSING | {"none", "-", "–", "—", "?", "."}  # as names, these may be meant
_SPELLINGS = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " ", "’": " ", "'": " "})


def heading(cell: object) -> str:
    """A column's name without its case, and with one spelling for whatever parts its words."""
    return "_".join(re.split(r"[\s_-]+", str(cell).strip().strip("\"'").strip().lower()))


def read_table(path: Path, headings: Collection[str], max_rows: float = math.inf) -> pd.DataFrame:
    """The cells as text, indexed by line. The header is the first line that has the most of `headings`."""
    text = _text(path)
    top = re.split(r"\r\n?|\n", text[:1_000_000], maxsplit=MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    header = max(top, key=lambda line: len({*map(heading, re.split(f"[{DELIMITERS}]", line))} & {*headings}))
    skipped = top.index(header)
    if (n_rows := text.count("\n") - skipped - 1) > max_rows:
        raise ValueError(f"it has {n_rows:,} rows; the limit is {max_rows:,}")
    try:
        delimiter = csv.Sniffer().sniff(header, DELIMITERS).delimiter
    except csv.Error:  # it has one column
        delimiter = ","
    names = [name.strip() for name in next(csv.reader([header], delimiter=delimiter, skipinitialspace=True))]
    cells = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=delimiter,
        skiprows=skipped,
        names=range(len(names) + 2),  # rows may end in a delimiter that the header lacks
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
    )
    cells.index = pd.RangeIndex(skipped + 1, skipped + 1 + len(cells), name="line")
    filled = cells != ""
    for line in cells.index[filled.iloc[:, len(names) :].any(axis=1)][:1]:
        hint = "; write 1,200 as 1200" if delimiter == "," else ""
        length = filled.loc[line].to_numpy().nonzero()[0][-1] + 1
        raise ValueError(f"line {line} has {length} cells, but the header has {len(names)}{hint}")
    is_header = (cells == cells.iloc[0]).all(axis=1) if len(cells) else False  # joined files repeat it
    return cells[filled.any(axis=1) & ~is_header].iloc[:, : len(names)].set_axis(names, axis=1)


def numbers(cells: pd.DataFrame, whole: Collection[str] = ()) -> pd.DataFrame:
    """Floats, with NaN for what is missing. The columns together tell whether a comma marks decimals."""
    values = pd.DataFrame({name: pd.to_numeric(cells[name], errors="coerce") for name in cells}, dtype=float)
    texts = [name for name in cells if not pd.api.types.is_numeric_dtype(cells[name])]
    unread = {str(cell).strip() for name in texts for cell in cells[name][values[name].isna()].unique()}
    is_plain = {cell.lower() for cell in unread} <= MISSING_NUMBER
    if is_plain and not whole:
        return values
    marks = _decimal_marks({str(cell).strip() for name in texts for cell in cells[name].unique()})
    for name in texts:
        readings = {}
        for line, cell in cells[name].drop_duplicates().items():
            try:
                readings[cell] = _number(str(cell).strip(), marks, name in whole)
            except ValueError as error:
                refuse(cells[name], line, str(error))
        values[name] = cells[name].map(readings).astype(float)
    return values


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def refuse(column: pd.Series, line: object, why: str) -> NoReturn:
    raise ValueError(f"{column.index.name} {line} has {str(column[line]).strip()!r} as {column.name}; {why}")


def _text(path: Path) -> str:
    try:
        with xopen(path, "rb", threads=0) as file:
            content = file.read(MAX_BYTES + 1)
    except (EOFError, zlib.error) as error:
        raise ValueError(f"it is damaged or cut short ({error})") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
    matches = charset_normalizer.from_bytes(content, threshold=1, cp_isolation=ENCODINGS)
    if not matches:
        raise ValueError("it is not a table of text; save it as CSV UTF-8")
    return str(min(matches, key=lambda match: ENCODINGS.index(match.encoding))).removeprefix("\ufeff")


def _readings(cell: str) -> dict[str, float]:
    """The number under each decimal mark that fits. The other mark, or a space, may set off thousands."""
    found = {}
    for mark, other in (".,", ",."):
        digits = cell.translate(_SPELLINGS)
        if grouped := re.match(rf"[+-]?[1-9]\d{{0,2}}([ {other}]\d{{3}})+(?![\deE])", digits):
            digits = re.sub(f"[ {other}]", "", grouped[0]) + digits[grouped.end() :]
        if re.fullmatch(
            rf"[+-]?(inf(inity)?|(\d+[{mark}]?\d*|[{mark}]\d+)(e[+-]?\d+)?)", digits, re.IGNORECASE
        ):
            found[mark] = float(digits.replace(mark, "."))
    return found


def _decimal_marks(cells: set[str]) -> set[str]:
    """The marks that some cell can only be read with."""
    marks = set()
    for mark in ".,":
        if any(mark in cell and _readings(cell).keys() == {mark} for cell in cells):
            marks.add(mark)
    return marks


def _number(cell: str, marks: set[str], whole: bool) -> float:
    if cell.lower() in MISSING_NUMBER:
        return math.nan
    readings = {mark: x for mark, x in _readings(cell).items() if x.is_integer() or not whole}
    if not readings:
        raise ValueError(f"it should be a {'whole number' if whole else 'number'}")
    if len(values := set(readings.values())) == 1:
        return values.pop()
    mark = next(iter(marks)) if len(marks) == 1 else "." if not marks and "." in cell else None
    if mark is None or (whole and mark in cell):  # a count of 4.000 may be 4000, whatever the others say
        low, high = sorted(values, key=abs)
        raise ValueError(
            f"its mark may set off decimals or thousands, so write {low:g} or {high:g} more plainly"
        )
    return readings[mark]
