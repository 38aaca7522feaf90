"""The cells of a log's columns as names, flags and readings."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from agents.core.tables import MISSING, MISSING_NUMBER, is_number, refuse
from agents.latent.episodes import MAX_OBSERVATIONS

MOST_WHOLE_CATEGORIES = 16  # beside other sensors, whole numbers with more values are measurements
SHORTEST_WORD = 3
WHOLE = re.compile(r"([+-]?\d+)(?:[.,](?!000$)0+)?")  # 1,000 may be a thousand
FLAGS = dict.fromkeys(("0", "false", "f", "no", "n", *MISSING_NUMBER), False)
FLAGS |= dict.fromkeys(("1", "true", "t", "yes", "y"), True)


def name_of(cell: object) -> str:
    """One spelling for each name. A column with gaps is often saved as 1.0, 2.0, and so those are 1 and 2."""
    name = unicodedata.normalize("NFC", " ".join(str(cell).split())).replace("−", "-")
    return whole[1] if (whole := WHOLE.fullmatch(name)) else name


def names(column: pd.Series, missing: Collection[str] = MISSING) -> pd.Series:
    """A categorical series of names."""
    codes, cells = pd.factorize(column)
    spelled = [None if (name := name_of(cell)).lower() in missing else name for cell in cells]
    distinct = pd.Categorical([*spelled, None])
    return pd.Series(distinct.take(codes), column.index, name=column.name)


def flags(table: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """False everywhere, if there is no such column."""
    if not columns:
        return np.zeros(len(table), bool)
    words = names(table[columns[0]])
    for word in words.cat.categories:
        if word.lower() not in FLAGS:
            refuse(words, (words == word).idxmax(), "it should be true, false, 1 or 0")
    return np.array([*(FLAGS[word.lower()] for word in words.cat.categories), False])[words.cat.codes]


def is_real(column: pd.Series, is_alone: bool) -> bool:
    """Numbers are measurements, unless they are whole and few."""
    most = MAX_OBSERVATIONS if is_alone else MOST_WHOLE_CATEGORIES
    distinct = (
        name for cell in column.dropna().unique() if (name := name_of(cell)).lower() not in MISSING_NUMBER
    )
    whole: set[str] = set()
    for name in distinct:
        if is_number(name):
            whole.add(name)
            if not re.fullmatch(r"[+-]?\d+", name) or len(whole) > most:
                return True
    return False


def numbered(
    columns: Sequence[pd.Series], order: Iterable[object] | None, limit: int
) -> tuple[tuple[str, ...], list[np.ndarray]]:
    """The names in some columns, and the number of each cell, which is -1 if it is missing.

    Without an `order`, numbers come first and by value, and then the other names.
    """
    found = {name for column in columns for name in column.dropna().unique()}
    if len(found) > limit:
        raise ValueError(f"{columns[0].name} has {len(found):,} different values; the limit is {limit:,}")
    if order is None:
        if usual := _usual_spellings(columns):
            columns = [column.astype(object).replace(usual).astype("category") for column in columns]
        ordered = sorted(
            found - {*usual}, key=lambda name: (int(name) if WHOLE.fullmatch(name) else np.inf, name)
        )
    else:
        ordered = [*map(name_of, order)]
        if len(set(ordered)) < len(ordered):
            raise ValueError(f"the names given for {columns[0].name} should differ from each other")
    for column in columns:
        if (strange := column.notna() & ~column.isin(ordered)).any():
            refuse(column, strange.idxmax(), f"it is not among the names given: {', '.join(ordered)}")
    return tuple(ordered), [
        column.cat.set_categories(ordered).cat.codes.to_numpy(np.int64) for column in columns
    ]


def _usual_spellings(columns: Sequence[pd.Series]) -> dict[str, str]:
    """For "Wait" or "WAIT." beside a commoner "wait". In a short code such as "Aa", case may be meant."""
    counts = pd.concat([column.astype(object) for column in columns]).value_counts()
    commonest: dict[str, str] = {}
    usual = {}
    for name in sorted(counts.index, key=lambda name: (-counts[name], name)):
        plain = unicodedata.normalize("NFKC", name).rstrip(".\0")
        if (other := commonest.setdefault(plain.casefold(), name)) != name:
            is_word = plain in (plain.lower(), plain.upper(), plain.title(), plain.capitalize())
            if is_word and len(plain) >= SHORTEST_WORD:
                usual[name] = other
            meaning = "one value" if name in usual else "two different values"
            warnings.warn(f"{name!r} and {other!r} are read as {meaning} of {columns[0].name}", stacklevel=2)
    return usual
