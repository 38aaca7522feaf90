"""The learning curves: a panel for each env, and one look for each method across panels."""

import math
import textwrap
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from agents.experiments.report.intervals import bootstrap_interval
from agents.experiments.storage import replacing

# Okabe and Ito's colors, without the yellow that is faint on white. Markers repeat the distinction in gray.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvPX<>*h"
REFERENCES = {"planner_return": ("planner", "--"), "random_return": ("random policy", ":")}
PANEL_INCHES = (3.3, 2.6)
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # publishers refuse the default Type 3 fonts
    "text.parse_math": False,
}


def write(out: Path, runs: pd.DataFrame, curves: pd.DataFrame) -> None:
    with mpl.rc_context(_STYLE):
        figure = draw(runs, curves)
        with replacing(out / "curves.png") as path:
            figure.savefig(path, dpi=200, bbox_inches="tight")
        with replacing(out / "curves.pdf") as path:
            figure.savefig(path, bbox_inches="tight", metadata={"CreationDate": None})


def draw(runs: pd.DataFrame, curves: pd.DataFrame) -> Figure:
    envs = sorted(curves.env.unique())
    looks = {
        method: {"color": COLORS[i % len(COLORS)], "marker": MARKERS[i % len(MARKERS)], "markersize": 4}
        for i, method in enumerate(sorted(curves.method.unique()))
    }
    columns = 2 if len(envs) == 4 else min(3, len(envs))
    rows = math.ceil(len(envs) / columns)
    width = max(columns * PANEL_INCHES[0], 4.4)
    figure = Figure((width, rows * PANEL_INCHES[1]), layout="constrained")
    legend: dict[str, Line2D] = {method: Line2D([], [], **look) for method, look in looks.items()}  # type: ignore[arg-type]
    for index, env in enumerate(envs):
        axes = figure.add_subplot(rows, columns, index + 1)
        for method, points in curves[curves.env == env].groupby("method"):
            _draw_method(axes, points, looks[method])
        for column, (label, style) in REFERENCES.items():
            if not np.isnan(level := runs.loc[runs.env == env, column].max()):
                legend[label] = axes.axhline(level, color="0.3", linestyle=style, linewidth=1, zorder=1)
        axes.set(title=textwrap.fill(env, 40), xlabel="Steps", ylabel="" if index % columns else "Return")
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    entry_inches = 0.6 + 0.07 * max(map(len, legend))
    figure.legend(
        legend.values(),
        legend.keys(),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        ncols=max(1, int(width / entry_inches)),
        frameon=False,
    )
    return figure


def _draw_method(axes: Axes, points: pd.DataFrame, look: dict[str, Any]) -> None:
    """Each seed as a thin line, their mean as a thick one, and the mean's interval as a band."""
    seeds = points.pivot_table(index="steps", columns="seed", values="return_mean").dropna()
    steps, returns, count = seeds.index.to_numpy(), seeds.to_numpy(), len(seeds.columns)
    if count > 1:
        axes.plot(steps, returns, color=look["color"], linewidth=0.5, alpha=min(0.3, 0.7 / count**0.5))
        low, high = bootstrap_interval(returns, np.mean)
        axes.fill_between(steps, low, high, color=look["color"], alpha=0.25, linewidth=0, zorder=2.5)
    marked = list(range(len(steps) - 1, -1, -max(1, len(steps) // 5)))
    axes.plot(steps, returns.mean(axis=1), linewidth=1.6, markevery=marked, zorder=3, **look)
