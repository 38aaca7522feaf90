"""A file, a folder of files or a DataFrame, as one table."""

from __future__ import annotations

from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from agents.core.tables import heading, read_table
from agents.latent.episodes import MAX_STEPS
from agents.latent.logs.roles import FILE

Source: TypeAlias = str | PathLike[str] | pd.DataFrame

TABLE_SUFFIXES = {".csv", ".tsv"}


def table_of(source: Source, headings: Collection[str], encoding: str | None) -> pd.DataFrame:
    """Its index names each row as a message should."""
    if not isinstance(source, pd.DataFrame):
        path = Path(source).expanduser()
        return (
            _joined(path, headings, encoding)
            if path.is_dir()
            else read_table(path, headings, MAX_STEPS, encoding)
        )
    if len(source) > MAX_STEPS:
        raise ValueError(f"it has {len(source):,} rows; the limit is {MAX_STEPS:,}")
    labels = [name for name in source.index.names if name is not None and name not in source.columns]
    table = source.reset_index(labels).reset_index(drop=True).rename(columns=str).rename_axis("row")
    return table.dropna(how="all")


def _joined(folder: Path, headings: Collection[str], encoding: str | None) -> pd.DataFrame:
    """The files one after another, with the name of each in the column FILE."""
    paths = [path for path in sorted(folder.iterdir()) if _is_table(path)]
    if not paths:
        raise ValueError("it has no .csv or .tsv file")
    tables: list[pd.DataFrame] = []
    room = MAX_STEPS
    for path in paths:
        try:
            table = read_table(path, headings, room, encoding)
            tables.append(_like(table, tables[0]) if tables else table)
        except ValueError as error:
            raise type(error)(f"{path.name}: {error}") from None
        tables[-1].index = pd.Index([f"{line} of {path.name}" for line in table.index], name="line")
        room -= len(table)
    joined = pd.concat(tables)
    joined[FILE] = pd.Index([path.name for path in paths]).repeat([*map(len, tables)])
    delimiters = {table.attrs["delimiter"] for table in tables}
    joined.attrs["delimiter"] = min(delimiters - {","}, default=",")  # the one that leaves numbers in doubt
    return joined


def _is_table(path: Path) -> bool:
    """Compressed or not. Systems and spreadsheets leave hidden files and locks beside the real ones."""
    has_suffix = TABLE_SUFFIXES & {suffix.lower() for suffix in path.suffixes[-2:]}
    is_packed = path.suffix.lower() in TABLE_SUFFIXES | {".gz", ".bz2", ".xz", ".zst"}
    return bool(has_suffix) and is_packed and path.is_file() and not path.name.startswith((".", "~$"))


def _like(table: pd.DataFrame, first: pd.DataFrame) -> pd.DataFrame:
    """With the columns of the first file, in its order and spelling."""
    own, wanted = ([*map(heading, each)] for each in (table, first))
    if sorted(own) != sorted(wanted):
        raise ValueError(f"it has the columns {', '.join(table)}, but the first file has {', '.join(first)}")
    ordered = table if own == wanted else table.iloc[:, [*map(own.index, wanted)]]
    return ordered.set_axis(first.columns, axis=1)
