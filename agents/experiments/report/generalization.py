"""The table and the figures of return and score against one parameter of the env."""

import math
from itertools import chain, count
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
from agents.experiments.report.outputs import in_the_way
from agents.experiments.report.results import FINISHED
from agents.experiments.storage import write_text

_ENDINGS = [".csv", ".md", ".tex", ".png", ".pdf", "-score.png", "-score.pdf"]
LINES = {"planner": "planner_return", "blind baseline": "blind_return"}


def free_name(out: Path, question: str) -> str:
    """A name for the files that replaces only our own, unchanged answer to the same question."""
    names = chain(["evaluations"], (f"evaluations-{n}" for n in count(2)))
    return next(name for name in names if not in_the_way(out, [name + end for end in _ENDINGS], question))


def write(
    out: Path, name: str, rows: pd.DataFrame, parameter: str, values: list[Any]
) -> tuple[str, list[str]]:
    """`rows` has an evaluation of each run at each of `values`, whose index is its `place`.

    Returns the Markdown and the names of the files.
    """
    write_csv(out / f"{name}.csv", rows.drop(columns=["place", "style"]).astype({"seed": "Int64"}))
    done, table = rows[rows.status == FINISHED], _table(rows, parameter)
    text = table.markdown()
    if len(left_out := rows[rows.status != FINISHED]):
        where = left_out.folder + left_out.value.map(lambda value: f", {parameter}={value}" if value else "")
        lines = "".join(f"- {markdown_text(line)}\n" for line in where + ": " + left_out.status)
        text += f"\nLeft out ({len(left_out)}):\n\n{lines}"
    write_text(out / f"{name}.md", text)
    write_text(out / f"{name}.tex", table.latex())
    with mpl.rc_context(style.RC):
        pictures = style.save(draw(done, "return_mean", parameter, values), out, name)
        if len(scored := done[done.score.notna()]):
            pictures += style.save(draw(scored, "score", parameter, values), out, f"{name}-score")
    return text, [f"{name}.csv", f"{name}.md", f"{name}.tex", *pictures]


def _table(rows: pd.DataFrame, parameter: str) -> TextTable:
    cells, runs = [], rows[rows.method != ""].groupby(["env", "method"]).folder.nunique()
    done = rows[rows.status == FINISHED]
    for (env, method, _), seeds in done.groupby(["env", "method", "place"]):
        labels = [env, method, *([seeds.value.iloc[0]] if parameter else [])]
        size = f"{len(seeds)}" if len(seeds) == runs[env, method] else f"{len(seeds)} of {runs[env, method]}"
        measures = [with_error(each.mean(), each.sem()) for each in (seeds.return_mean, seeds.score)]
        lines = [number(seeds[column].max()) for column in ("blind_return", "planner_return")]
        cells.append([*labels, size, *measures, *lines])
    names = ["Trained on", "Method", *([parameter] if parameter else [])]
    note = (
        "Return and score are means over the seeds ± the standard error. The score is 0 at the blind "
        "baseline's return, and 1 at the planner's. The planner plans anew for each row."
    )
    if (done.score.isna() & done.planner_return.notna()).any():
        note += (
            " A row has no score where the planner does not beat the blind baseline: "
            "the task may need a longer time limit, or more --planner-iterations."
        )
    return TextTable([*names, "Seeds", "Return", "Score", "Blind", "Planner"], cells, len(names), note)


def draw(done: pd.DataFrame, measure: str, parameter: str, values: list[Any]) -> Figure:
    if measure == "score":
        done = done.assign(return_mean=done.score, planner_return=1.0, blind_return=0.0)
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
        label = figure.return_label(discounts.pop() if len(discounts) == 1 else np.nan)
        axes.set(xlabel=parameter, ylabel="Score (0: blind, 1: planner)" if measure == "score" else label)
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
