"""What a user may say about a log, apart from its columns. `read_log` explains each."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from agents.core.settings import Checked, setting

Observed = Literal["before", "after"]
End = Literal["terminated", "truncated"]
DecimalMark = Literal[".", ","]
TimeStep = str | int | float | timedelta


@dataclass(frozen=True)
class Options(Checked):
    """None leaves the answer to the log, which is refused if it does not give one."""

    observed: Observed | None = None
    unmarked_end: End | None = None
    time_limit: int | None = setting(None, least=1)
    time_step: TimeStep | None = None
    independent: bool | None = None
    autoreset: bool | None = None
    maximize: bool = False
    sort: bool = False
    day_first: bool | None = None
    decimal: DecimalMark | None = None
    encoding: str | None = None
