"""Tables as people save them. What cannot be read for certain is named by its line and its column."""

import csv
import io
import json
import math
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn

import pandas as pd
from xopen import xopen

MAX_BYTES, MAX_TITLE_LINES = 2**30, 20
DELIMITERS = ",;\t|"
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"})
MISSING_NUMBER = MISSING | {"none", "-", "–", "—", "?", "."}  # as names, these may be meant
_SPELLINGS = str.maketrans({"−": "-", "\xa0": " ", "\u202f": " ", "’": " ", "'": " "})


class EncodingError(ValueError):
    """The bytes are not text in the encoding that they were read with."""


class AmbiguousNumberError(ValueError):
    """A mark may set off decimals or thousands."""


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    first_line: int  # from 0
    n_lines: int  # a quoted name may hold a line break


def heading(cell: object) -> str:
    """A column's name without its case, and with one spelling for whatever parts its words."""
    return "_".join(re.split(r"[\s_-]+", str(cell).strip().strip("\"'").strip().lower()))


def read_table(
    path: Path, headings: Collection[str], max_rows: float = math.inf, encoding: str | None = None
) -> pd.DataFrame:
    """The cells as text, indexed by line. The header is the first line that has the most of `headings`.

    Its `attrs` have the delimiter, which tells `numbers` whether a point may set off thousands.
    """
    text = _text(path, encoding)
    names, delimiter, skipped, n_lines = max(
        _possible_headers(text[:1_000_000]),
        key=lambda each: (len({*map(heading, each.names)} & {*headings}), -each.first_line, len(each.names)),
        default=_Header([], ",", 0, 1),
    )
    if (n_rows := text.count("\n") - skipped - n_lines) > max_rows:
        raise ValueError(f"it has {n_rows:,} rows; the limit is {max_rows:,}")
    if skipped:
        text = re.split(r"\r\n?|\n", text, maxsplit=skipped)[-1]
    cells = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=delimiter,
        names=range(len(names) + 2),  # rows may end in a delimiter that the header lacks
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
    )
    cells.index = pd.RangeIndex(skipped + n_lines, skipped + n_lines + len(cells), name="line")
    filled = cells != ""
    for line in cells.index[filled.iloc[:, len(names) :].any(axis=1)][:1]:
        hint = "; write 1,200 as 1200" if delimiter == "," else ""
        length = filled.loc[line].to_numpy().nonzero()[0][-1] + 1
        raise ValueError(f"line {line} has {length} cells, but the header has {len(names)}{hint}")
    is_header = (cells == cells.iloc[0]).all(axis=1) if len(cells) else False  # joined files repeat it
    table = cells[filled.any(axis=1) & ~is_header].iloc[:, : len(names)].set_axis(names, axis=1)
    table.attrs["delimiter"] = delimiter
    return table


def numbers(cells: pd.DataFrame, whole: Collection[str] = (), decimal: str | None = None) -> pd.DataFrame:
    """Floats, with NaN for what is missing. Without `decimal`, the columns together tell that mark."""
    values = pd.DataFrame({name: pd.to_numeric(cells[name], errors="coerce") for name in cells}, dtype=float)
    texts = [name for name in cells if not pd.api.types.is_numeric_dtype(cells[name])]
    unread = {str(cell).strip() for name in texts for cell in cells[name][values[name].isna()].unique()}
    # Those who write 1.200 for 1200 write 0,5 for a half, and so do not part their cells by commas.
    usual = decimal or ("." if cells.attrs.get("delimiter", ",") == "," else None)
    is_plain = {cell.lower() for cell in unread} <= MISSING_NUMBER
    if is_plain and usual == "." and not whole:
        return values
    distinct = {str(cell).strip() for name in texts for cell in cells[name].unique()}
    marks = {decimal} if decimal else _decimal_marks(distinct)
    if is_plain and marks == {"."} and not whole:
        return values
    for name in texts:
        readings = {}
        for line, cell in cells[name].drop_duplicates().items():
            try:
                readings[cell] = _number(str(cell).strip(), marks, usual, name in whole)
            except ValueError as error:
                refuse(cells[name], line, str(error), type(error))
        values[name] = cells[name].map(readings).astype(float)
    return values


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def refuse(column: pd.Series, line: object, why: str, kind: type[ValueError] = ValueError) -> NoReturn:
    raise kind(f"{column.index.name} {line} has {str(column[line]).strip()!r} as {column.name}; {why}")


def _text(path: Path, encoding: str | None) -> str:
    """UTF-8, or what a byte-order mark names. A code page is never guessed, since any bytes fit several."""
    with path.open("rb") as file:
        try:
            with xopen(file, "rb", threads=0) as unpacked:
                content = unpacked.read(MAX_BYTES + 1)
        except Exception as error:  # each decompressor has a class of its own
            raise ValueError(f"it is damaged or cut short ({error})") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        return content.decode(encoding or json.detect_encoding(content)).removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise EncodingError(
            f"line {line} is not text in {encoding or 'UTF-8'}; save it as CSV UTF-8"
        ) from None


def _possible_headers(top: str) -> Iterator[_Header]:
    """Each of the first rows, as each delimiter parts it."""
    for delimiter in DELIMITERS:
        rows, first_line = csv.reader(io.StringIO(top, ""), delimiter=delimiter, skipinitialspace=True), 0
        with suppress(csv.Error):  # under a wrong delimiter, a quote may never close
            for row in islice(rows, MAX_TITLE_LINES):
                names = [" ".join(name.strip().splitlines()) for name in row]
                yield _Header(names, delimiter, first_line, rows.line_num - first_line)
                first_line = rows.line_num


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


def _number(cell: str, marks: set[str], usual: str | None, whole: bool) -> float:
    if cell.lower() in MISSING_NUMBER:
        return math.nan
    readings = {mark: x for mark, x in _readings(cell).items() if x.is_integer() or not whole}
    if not readings:
        raise ValueError(f"it should be a {'whole number' if whole else 'number'}")
    if len(values := set(readings.values())) == 1:
        return values.pop()
    mark = next(iter(marks)) if len(marks) == 1 else usual if not marks and "." in cell else None
    if mark is None or (whole and mark in cell):  # a count of 4.000 may be 4000, whatever the others say
        low, high = sorted(values, key=abs)
        raise AmbiguousNumberError(
            f"its mark may set off decimals or thousands, so write {low:g} or {high:g} more plainly"
        )
    return readings[mark]
