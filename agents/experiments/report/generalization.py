"""The table and the figure of return against one parameter of the env."""

import math
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from agents.core.digits import number, with_error
from agents.experiments.report import figure, style
from agents.experiments.report.csv_files import write_csv
from agents.experiments.report.intervals import Estimate, estimate, mean
from agents.experiments.report.markup import TextTable, markdown_text
from agents.experiments.report.results import FINISHED
from agents.experiments.storage import write_text

NAME = "evaluations"
LINES = {"planner": "planner_return", "blind baseline": "blind_return"}


def write(out: Path, rows: pd.DataFrame, parameter: str, values: list[Any]) -> tuple[str, list[str]]:
    """`rows` has an evaluation of each run at each of `values`, whose index is its `place`.

    Returns the Markdown and the names of the files.
    """
    write_csv(out / f"{NAME}.csv", rows.drop(columns=["place", "style"]).astype({"seed": "Int64"}))
    done, table = rows[rows.status == FINISHED], _table(rows, parameter)
    text = table.markdown()
    if len(left_out := rows[rows.status != FINISHED]):
        where = left_out.folder + left_out.value.map(lambda value: f", {parameter}={value}" if value else "")
        lines = "".join(f"- {markdown_text(line)}\n" for line in where + ": " + left_out.status)
        text += f"\nLeft out ({len(left_out)}):\n\n{lines}"
    write_text(out / f"{NAME}.md", text)
    write_text(out / f"{NAME}.tex", table.latex())
    with mpl.rc_context(style.RC):
        pictures = style.save(draw(done, parameter, values), out, NAME)
    return text, [f"{NAME}.csv", f"{NAME}.md", f"{NAME}.tex", *pictures]


def _table(rows: pd.DataFrame, parameter: str) -> TextTable:
    cells, runs = [], rows[rows.method != ""].groupby(["env", "method"]).folder.nunique()
    for (env, method, _), seeds in rows[rows.status == FINISHED].groupby(["env", "method", "place"]):
        count = f"{len(seeds)}" if len(seeds) == runs[env, method] else f"{len(seeds)} of {runs[env, method]}"
        returns = with_error(seeds.return_mean.mean(), seeds.return_mean.sem())
        lines = [number(seeds[column].max()) for column in ("blind_return", "planner_return")]
        cells.append([env, method, *([seeds.value.iloc[0]] if parameter else []), count, returns, *lines])
    names = ["Trained on", "Method", *([parameter] if parameter else [])]
    note = "Return is the mean over the seeds ± its standard error. The planner plans anew for each row."
    return TextTable([*names, "Seeds", "Return", "Blind", "Planner"], cells, len(names), note)


def draw(done: pd.DataFrame, parameter: str, values: list[Any]) -> Figure:
    numeric = all(type(value) in (int, float) and math.isfinite(value) for value in values)
    x = np.array(values if numeric else range(len(values)), float)
    envs, styles = sorted(set(done.env)), style.assign_styles(done)
    drawn, all_axes = figure.panels([f"Trained on {env}" for env in envs], None)
    lines: dict[str, Artist] = {}
    bands = set()
    for env, axes in zip(envs, all_axes, strict=True):
        own = done[done.env == env].assign(x=lambda rows: x[rows.place.astype(int)])
        for method, points in own.groupby("method"):
            bands |= _draw_method(axes, points, style.look(styles[method]))
        for name, column in LINES.items():
            if len(line := own.groupby("x")[column].max().dropna()):
                ends = (line.iloc[0],) if len(values) == 1 else (line.index, line)
                lines[name] = figure.draw_reference(axes, name, *ends)
        for trained in set(own.x[own.as_trained == 1]) if parameter else ():
            lines["as in training"] = axes.axvline(trained, color="0.6", linewidth=0.8, zorder=0)
        discounts = set(own.discount)
        axes.set(
            xlabel=parameter, ylabel=figure.return_label(discounts.pop() if len(discounts) == 1 else np.nan)
        )
        if not numeric or len(values) <= 8:
            axes.set_xticks(x, [str(value) if parameter else "" for value in values])
    methods = [(method, Line2D([], [], **style.look(styles[method]))) for method in sorted(styles)]
    style.add_legend(drawn, [*methods, *lines.items(), *figure.band_entries(bands)], grow=True)
    return drawn


def _draw_method(axes: Axes, points: pd.DataFrame, look: dict[str, Any]) -> set[str]:
    by_x = {x: estimate(mean, [seeds.return_mean.to_numpy()]) for x, seeds in points.groupby("x")}
    value, low, high, kinds = map(np.array, zip(*by_x.values(), strict=True))
    figure.draw_estimate(axes, np.array(list(by_x)), Estimate(value, low, high, max(kinds)), look, every=1)
    return set(kinds)
