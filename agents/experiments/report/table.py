"""The table of final returns, as CSV and as Markdown."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from agents.experiments.report.intervals import bootstrap_interval, interquartile_mean
from agents.experiments.report.results import FINISHED, write_csv
from agents.experiments.storage import write_text

_HEADINGS = [
    "Env",
    "Method",
    "Seeds",
    "Steps",
    "Return",
    "IQM [95% interval]",
    "Solved",
    "Seconds",
    "Random",
    "Planner",
]
_NOTE = (
    "Return is the mean of the seeds' final returns ± its standard error over seeds. IQM is their "
    "interquartile mean, with a bootstrap interval. A seed is solved if it gets {solved:g} of the way from "
    "the random policy's return to the planner's. Seconds is the mean time of a run."
)


def write(out: Path, runs: pd.DataFrame, solved: float) -> str:
    """Write table.csv and table.md, and return the Markdown."""
    groups = runs.groupby(["env", "method"])
    table = pd.DataFrame(
        [{"env": env, "method": method, **_row(seeds, solved)} for (env, method), seeds in groups]
    )
    write_csv(out / "table.csv", table, float_format="%.10g")
    lines = [_HEADINGS, ["---"] * 2 + ["---:"] * (len(_HEADINGS) - 2), *map(_cells, table.itertuples())]
    text = "".join(f"| {' | '.join(cells)} |\n" for cells in lines) + f"\n{_NOTE.format(solved=solved)}\n"
    if len(left_out := runs[runs.status != FINISHED]):
        text += f"\nLeft out ({len(left_out)}):\n\n"
        text += "".join(f"- {_text(run.folder)}: {_text(run.status)}\n" for run in left_out.itertuples())
    write_text(out / "table.md", text)
    return text


def _row(seeds: pd.DataFrame, solved: float) -> dict[str, Any]:
    done = seeds[seeds.status == FINISHED]
    returns = done.return_mean.to_numpy()
    random, planner = seeds.random_return.max(), seeds.planner_return.max()
    low, high = bootstrap_interval(returns, interquartile_mean)
    has_scale = len(done) and planner > random
    return {
        "seeds": len(done),
        "incomplete": len(seeds) - len(done),
        "steps": done.steps.mean(),
        "return_mean": done.return_mean.mean(),
        "return_stderr": done.return_mean.sem(),
        "iqm": float(interquartile_mean(returns)) if len(done) else np.nan,
        "iqm_low": low,
        "iqm_high": high,
        "solved": np.mean(returns >= random + solved * (planner - random)) if has_scale else np.nan,
        "seconds": done.seconds.mean(),
        "random_return": random,
        "planner_return": planner,
    }


def _cells(row: Any) -> list[str]:
    several = row.seeds > 1
    return [
        _text(row.env),
        _text(row.method),
        f"{row.seeds} of {row.seeds + row.incomplete}" if row.incomplete else str(row.seeds),
        _number(row.steps, ",.0f"),
        _number(row.return_mean) + (f" ± {_number(row.return_stderr)}" if several else ""),
        _number(row.iqm) + (f" [{_number(row.iqm_low)}, {_number(row.iqm_high)}]" if several else ""),
        _number(row.solved, ".0%"),
        _number(row.seconds, ".1f"),
        _number(row.random_return),
        _number(row.planner_return),
    ]


def _number(value: float, style: str = ".3f") -> str:
    return "–" if np.isnan(value) else format(value, style)


def _text(text: str) -> str:
    """Escape what Markdown would act on. An underscore inside a word does nothing."""
    return re.sub(r"[\\`*\[\]<>|$~&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
