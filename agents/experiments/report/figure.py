"""A report's figures: the learning curves, and the performance profile. A method looks the same in all."""

import math
import textwrap
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from agents.experiments.report import style, summaries
from agents.experiments.report.intervals import (
    FEWEST_SEEDS,
    INTERVAL,
    RANGE,
    Estimate,
    estimate,
    mean,
    performance_profile,
)
from agents.experiments.report.results import RETURN, UNDISCOUNTED
from agents.experiments.report.selection import PRIVILEGED, ReportView

PANEL_INCHES = (3.3, 2.5)
MAX_POINTS = 200  # of a mean curve
Size = tuple[float, float] | None
FILES = ["curves.png", "curves.pdf", "profile.png", "profile.pdf"]
REFERENCE_LINES = {"planner": "--", "blind baseline": "-.", "random policy": ":"}


def write(out: Path, selection: ReportView, size: Size = None) -> list[str]:
    """Write the figures, and return the names of their files."""
    with mpl.rc_context(style.RC):
        names = style.save(draw(selection, size), out, "curves")
        if summaries.scores(selection):
            names += style.save(draw_profile(selection, size), out, "profile")
    return names


def panels(envs: list[str], size: Size) -> tuple[Figure, list[Axes]]:
    columns = 2 if len(envs) == 4 else min(3, len(envs))
    rows = math.ceil(len(envs) / columns)
    figure = Figure(
        size or (max(columns * PANEL_INCHES[0], 4.4), rows * PANEL_INCHES[1]), layout="constrained"
    )
    letters = max(12, int(11 * figure.get_figwidth() / columns))
    titles = (textwrap.fill(env, letters) for env in envs)
    return figure, [figure.add_subplot(rows, columns, i + 1, title=title) for i, title in enumerate(titles)]


def draw(selection: ReportView, size: Size = None) -> Figure:
    envs = [env for env in selection.envs if env in set(selection.finished.env)]
    figure, all_axes = panels(envs, size)
    lines: dict[str, Artist] = {}
    bands = set()
    for env, axes in zip(envs, all_axes, strict=True):
        for method, points in selection.curves[selection.curves.env == env].groupby("method"):
            bands.add(_draw_seeds(axes, points, style.look(selection.styles[method])))
        lines |= _draw_references(axes, selection, env)
        axes.set(xlabel="Steps", ylabel=_axis_label(selection, env))
        axes.set_xlim(left=0)
        axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 2.5, 5, 10]))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    methods = [method for method in selection.methods if method in set(selection.curves.method)]
    entries = [*_method_entries(selection, methods), *lines.items(), *band_entries(bands)]
    style.add_legend(figure, entries, grow=size is None)
    return figure


def draw_profile(selection: ReportView, size: Size = None) -> Figure:
    scores, envs = summaries.scores(selection), summaries.scaled_envs(selection)
    figure, (axes,) = panels([envs[0] if len(envs) == 1 else f"Over {len(envs)} envs"], size)
    everything = np.concatenate([values for own in scores.values() for values in own.values()])
    # One run far below the blind baseline should not squeeze the range of interest.
    thresholds = np.linspace(np.clip(everything.min(), -0.25, 0), np.clip(everything.max(), 1, 2) + 0.02, 121)
    bands = set()
    for method, own in scores.items():
        profile = performance_profile(list(own.values()), thresholds)
        bands.add(draw_estimate(axes, thresholds, profile, style.look(selection.styles[method])))
    mark = axes.axvline(selection.solved, color="0.3", linestyle="--", linewidth=1, zorder=1)
    origins = {"random policy" if env in selection.old_mark else "blind baseline" for env in envs}
    axes.set(
        xlabel=f"Score τ (0: {' or '.join(sorted(origins))}, 1: planner)", ylabel="Share of runs above τ"
    )
    axes.set_ylim(-0.03, 1.03)
    entries = [*_method_entries(selection, list(scores)), ("solved", mark), *band_entries(bands)]
    style.add_legend(figure, entries, grow=size is None)
    return figure


def draw_estimate(axes: Axes, x: np.ndarray, found: Estimate, look: dict[str, Any], every: int = 0) -> str:
    """A line in its band, marked at `every` so many points or else at five. Returns the band's kind."""
    if found.kind:
        axes.fill_between(x, found.low, found.high, color=look["color"], alpha=0.2, linewidth=0, zorder=2.5)
    marked = list(range(len(x) - 1, -1, -(every or max(1, len(x) // 5))))
    axes.plot(x, found.value, linewidth=1.6, markevery=marked, zorder=3, **look)
    return found.kind


def draw_reference(axes: Axes, name: str, x: Any, y: Any = None) -> Line2D:
    """A level at `x`, or a line through `x` and `y`."""
    look: Any = {"color": "0.3", "linestyle": REFERENCE_LINES[name], "linewidth": 1, "zorder": 3.5}
    return axes.axhline(x, **look) if y is None else axes.plot(x, y, **look)[0]


def band_entries(kinds: set[str]) -> list[tuple[str, Artist]]:
    label = {
        frozenset([RANGE]): "range of the seeds",
        frozenset([INTERVAL]): INTERVAL,
        frozenset([RANGE, INTERVAL]): f"{INTERVAL} (range if under {FEWEST_SEEDS} seeds)",
    }.get(frozenset(kinds - {""}))
    return [(label, Patch(color="0.3", alpha=0.2, linewidth=0))] if label else []


def return_label(discount: float) -> str:
    if discount == 1:
        return "Undiscounted return"
    return "Return" if np.isnan(discount) else f"Return (γ = {discount:.10g})"


def _axis_label(selection: ReportView, env: str) -> str:
    if selection.metric == RETURN:
        return return_label(selection.runs.discount[selection.runs.env == env].max())
    return return_label(1) if selection.metric == UNDISCOUNTED else selection.metric


def _method_entries(selection: ReportView, methods: list[str]) -> list[tuple[str, Artist]]:
    entries: list[tuple[str, Artist]] = [
        (selection.title(method), Line2D([], [], **style.look(selection.styles[method])))
        for method in methods
    ]
    if any(selection.title(method) != method for method in methods):
        entries.append((f"{PRIVILEGED} privileged", Line2D([], [], linestyle="")))
    return entries


def _draw_seeds(axes: Axes, points: pd.DataFrame, look: dict[str, Any]) -> str:
    """Each seed as a thin line, and their mean as a thick one over the steps that all of them span."""
    table = points[["steps", "value"]].to_numpy()
    seeds = [table[rows] for rows in points.groupby("seed").indices.values()]
    if len(seeds) > 1:
        alpha = min(0.3, 0.7 / len(seeds) ** 0.5)
        axes.add_collection(LineCollection(seeds, color=look["color"], linewidth=0.5, alpha=alpha))
    steps = np.unique(table[:, 0])
    steps = steps[
        (steps >= max(seed[0, 0] for seed in seeds)) & (steps <= min(seed[-1, 0] for seed in seeds))
    ]
    if not len(steps):  # seeds that never overlap have no mean
        axes.plot(*table.T, linestyle="", **look)
        return ""
    if len(steps) > MAX_POINTS:
        steps = np.linspace(steps[0], steps[-1], MAX_POINTS)
    values = np.stack([np.interp(steps, *seed.T) for seed in seeds], axis=-1)
    return draw_estimate(axes, steps, estimate(mean, [values]), look)


def _draw_references(axes: Axes, selection: ReportView, env: str) -> dict[str, Artist]:
    reference = selection.references[env]
    levels = {"planner": reference.planner}
    if env not in selection.old_mark:
        levels["blind baseline"] = reference.blind
    if levels.get("blind baseline") != reference.random:
        levels["random policy"] = reference.random
    return {name: draw_reference(axes, name, level) for name, level in levels.items() if not np.isnan(level)}
