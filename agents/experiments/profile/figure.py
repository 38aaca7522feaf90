"""The profile: a curve over the levels for each cell, in a panel for each task."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from agents.experiments.profile.standings import HELD, Curve, curves
from agents.experiments.report.style import RC, add_legend, look, save
from agents.memory import CELLS

COLUMNS, PANEL_INCHES = 3, (2.3, 1.75)
FLOOR = -0.1  # lower scores are drawn here
BEYOND = "0.92"
DIGIT_WIDTH = 0.045  # of an axis
MEANINGS = {
    "Delay": "steps since the cue",
    "Count": "steps summed",
    "Shells": "swaps",
    "NBack": "lag",
    "KeyRecall": "keys",
    "Evidence": "steps between jumps",
}


def write_figure(scores: pd.DataFrame, out: Path) -> list[str]:
    panels = [(task, own, False) for task, own in curves(scores).items()]
    panels += [(task, own, True) for task, own in curves(scores, "long_score").items()]
    columns = 2 if len(panels) in (2, 4) else min(len(panels), COLUMNS)
    rows, styles = -(-len(panels) // columns), _styles(list(scores.cell.unique()))
    with rc_context(RC):
        size = max(columns * PANEL_INCHES[0], 3.3), rows * PANEL_INCHES[1] + 0.1
        figure = Figure(size, layout="constrained")
        for index, (task, own, is_long) in enumerate(panels):
            axes = figure.add_subplot(rows, columns, index + 1)
            for cell, curve in own.items():
                _draw_curve(axes, curve, styles[cell])
            if diverged := [cell for cell, curve in own.items() if curve.diverged]:
                axes.text(0.02, 0.02, f"NaN: {', '.join(diverged)}", transform=axes.transAxes, size="small")
            _draw_frame(axes, task, next(iter(own.values())), is_long)
            if index % columns:
                axes.tick_params(labelleft=False)
            else:
                axes.set_ylabel("score")
        add_legend(figure, _legend(styles, next(iter(panels[0][1].values()))), grow=True)
        return save(figure, out, "profile")


def _styles(cells: list[str]) -> dict[str, int]:
    """A built-in cell looks the same in every profile."""
    ordered = [*CELLS, *(cell for cell in cells if cell not in CELLS)]
    return {cell: ordered.index(cell) for cell in cells}


def _draw_curve(axes: Axes, curve: Curve, style: int) -> None:
    value, low, high = (np.maximum(each, FLOOR) for each in curve.estimate[:3])
    own, rising = look(style), curve.rising
    axes.fill_between(curve.levels, low, high, color=own["color"], alpha=0.15, linewidth=0)
    axes.plot(curve.levels, value, color=own["color"], linewidth=1)
    axes.plot(curve.levels[~rising], value[~rising], linestyle="", **own)
    axes.plot(curve.levels[rising], value[rising], linestyle="", markerfacecolor="white", **own)


def _draw_frame(axes: Axes, task: str, curve: Curve, is_long: bool) -> None:
    levels = curve.levels
    axes.set(title=f"{task}, longer" if is_long else task, xlabel=MEANINGS[task], xscale="log")
    axes.set(xlim=(levels[0] / 1.15, levels[-1] * 1.15), ylim=(FLOOR - 0.04, 1.06), yticks=[0, 0.5, 1])
    ticks = [levels[-1]]
    for level in levels[::-1]:  # from the top, those that leave room for their labels
        if np.log(ticks[-1] / level) > DIGIT_WIDTH * (len(str(level)) + 1) * np.log(levels[-1] / levels[0]):
            ticks.append(level)
    axes.set_xticks(ticks, [*map(str, ticks)])
    axes.set_xticks(levels, [""] * len(levels), minor=True)
    axes.axhline(HELD, color="0.5", linestyle=":", linewidth=0.8, zorder=1)
    if is_long:
        axes.set_facecolor(BEYOND)
    elif not curve.trained.all():
        edge = np.sqrt(levels[curve.trained][-1] * levels[~curve.trained][0])
        axes.axvspan(edge, levels[-1] * 1.15, color=BEYOND, linewidth=0, zorder=0)


def _legend(styles: dict[str, int], curve: Curve) -> list[tuple[str, Artist]]:
    entries: list[tuple[str, Artist]] = [
        (cell, Line2D([], [], linewidth=1, **look(style))) for cell, style in styles.items()
    ]
    hollow = Line2D([], [], color="0.3", linestyle="", marker="o", markersize=4, markerfacecolor="white")
    entries += [("still rising", hollow), ("beyond training", Patch(color=BEYOND))]
    if kind := curve.estimate.kind:
        entries.append((f"{kind} of {curve.scores.shape[1]} seeds", Patch(color="#0072B2", alpha=0.15, lw=0)))
    return entries
