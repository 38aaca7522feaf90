"""What an earlier release's report lacks, and what stands in for it."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

_TABLES, _FIGURES = ("table", "scores", "comparison"), ("curves", "profile")


def envs_on_the_old_mark(runs: pd.DataFrame) -> set[str]:
    """Format 1 of runs.csv has no blind return, so its scale starts at the random policy's."""
    return set(runs.env) - set(runs.env[runs.blind_return.notna()])


def unlisted_report_files(out: Path) -> list[str]:
    """The files that an earlier release may have written here. It kept no list of them."""
    if not (_begins(out / "table.md", "| Env | Method | Seeds |") and (out / "table.csv").exists()):
        return []
    latex = [f"{name}.tex" for name in _TABLES if _begins(out / f"{name}.tex", r"% Needs \usepackage")]
    figures = [f"{name}.{suffix}" for name in _FIGURES for suffix in ("png", "pdf")]
    return ["table.md", *latex, *figures, *(f"{name}.csv" for name in (*_TABLES, "runs", "curves"))]


def _begins(path: Path, text: str) -> bool:
    with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
        return " ".join(file.readline().split()).startswith(text)
    return False
