"""A log's column of times, as numbers."""

from __future__ import annotations

import re
import warnings
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from agents.core.tables import is_number, numbers, refuse
from agents.latent.logs.options import Options

AS_THEY_STAND = "If the rows are in order as they stand, give time=[]"
DAY_OR_MONTH = "may have the day or the month first; give day_first=True or day_first=False"
EPOCH = pd.Timestamp(0, tz="UTC")
_DAY_AND_CLOCK = r"^(?P<day>.*?)[T ,]*(?P<clock>\d{1,2}:\d\d.*)?$"
_SHORT_YEAR = re.compile(r"^(\d{1,2}[./-]\w{1,3}[./-])(\d\d)$")


class Times(NamedTuple):
    """Dates and clock times are in seconds. There are two `readings` if the day may be the month."""

    column: str
    kind: Literal["number", "date", "clock"]
    readings: list[np.ndarray]

    @property
    def values(self) -> np.ndarray:
        return self.readings[0]

    def take(self, rows: np.ndarray) -> Times:
        return self._replace(readings=[each[rows] for each in self.readings])

    def words(self, gap: float) -> str:
        if self.kind == "number":
            return f"{gap:.3g}"
        units = ("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)
        unit, seconds = next((pair for pair in units if gap >= pair[1]), units[-1])
        return f"{gap / seconds:.3g} {unit.removesuffix('s') if gap == seconds else unit}"


def read_times(table: pd.DataFrame, name: str, options: Options) -> Times:
    column = table[name]
    if column.isna().any():
        refuse(column, column.isna().idxmax(), f"every row needs its time. {AS_THEY_STAND}")
    if pd.api.types.is_datetime64_any_dtype(column):
        return Times(name, "date", [_seconds(pd.to_datetime(column, utc=True))])
    if pd.api.types.is_timedelta64_dtype(column):
        return Times(name, "date", [column.dt.total_seconds().to_numpy()])
    if is_number(str(column.iloc[0]).strip()):
        values = numbers(table[[name]], decimal=options.decimal)[name]
        if not np.isfinite(values).all():
            refuse(column, np.isfinite(values).idxmin(), f"every row needs its time. {AS_THEY_STAND}")
        return Times(name, "number", [values.to_numpy()])
    text = column.astype(str).str.strip()
    dates = pd.to_datetime(text, errors="coerce", utc=True, format="ISO8601")
    if dates.notna().all():
        return Times(name, "date", [_seconds(dates)])
    return _days_and_clocks(text, options.day_first)


def _days_and_clocks(text: pd.Series, day_first: bool | None) -> Times:
    """All days have one format. A spreadsheet may leave out the clock at midnight."""
    parts = text.str.extract(_DAY_AND_CLOCK)
    days, clocks = parts["day"].str.replace(_SHORT_YEAR, _with_century, regex=True), parts["clock"]
    codes, distinct = pd.factorize("1970-01-01 " + clocks.fillna("0:00"))
    seconds = _seconds(pd.Series(pd.to_datetime(distinct, errors="coerce", utc=True, format="mixed")))[codes]
    if (days == "").all() and clocks.notna().all() and not np.isnan(seconds).any():
        return Times(str(text.name), "clock", [seconds])
    readings = [
        _seconds(pd.to_datetime(days, errors="coerce", utc=True, format=each)) + seconds
        for each in _formats(days, day_first)
    ]
    if fitting := [each for each in readings if not np.isnan(each).any()]:
        return Times(str(text.name), "date", fitting)
    unread = min((np.isnan(each) for each in readings), key=np.sum, default=np.ones(1))
    why = f"a time should be a number, or a date in the same format as the others. {AS_THEY_STAND}"
    refuse(text, text.index[unread.argmax()], why)


def _formats(days: pd.Series, day_first: bool | None) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # pandas warns where a cell overrules its hint
        guesses = {guess_datetime_format(day, first) for day in days.unique()[:40] for first in (False, True)}
    formats = sorted(each for each in guesses if each and not re.match("%Y.?%d", each))
    ruled_out = {True: "%m.%d", False: "%d.%m", None: "$"}[day_first]
    return [each for each in formats if not re.match(ruled_out, each)]


def _with_century(found: re.Match[str]) -> str:
    return f"{found[1]}{19 if int(found[2]) > 68 else 20}{found[2]}"


def _seconds(dates: pd.Series) -> np.ndarray:
    return (dates - EPOCH).dt.total_seconds().to_numpy()
