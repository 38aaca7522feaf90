"""The picture of one episode: a column for each step, and panels that share those columns."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from agents.analysis.inspection.diagram import RC, shortened, wrapped
from agents.core.storage import replacing

EXACT, AGENT, HAPPENED = "#0072B2", "#E69F00", "#DCDCDC"
MAX_ROWS, MAX_LINES = 16, 8
NOTABLE = 0.1  # a state or an observation that is never this likely, and never occurs, gets no row
MARK_ROW, BAR_ROW, PLOT, TITLE = 0.14, 0.2, 0.7, 0.3  # inches


class Panel(NamedTuple):
    title: str
    height: float
    draw: Callable[[Axes], None]


def values_panel(title: str, values: Sequence[Any], space: gym.Space, names: Sequence[str] | None) -> Panel:
    """Symbols as a row for each that occurs, and anything else as lines."""
    if isinstance(space, gym.spaces.Discrete):
        rows = sorted({int(value) for value in values})
        labels = [str(row) if names is None else names[row] for row in rows]
        places = [rows.index(int(value)) for value in values]
        return Panel(title, MARK_ROW * len(rows), partial(_draw_marks, labels=labels, places=places))
    arrays = isinstance(space, gym.spaces.Box | gym.spaces.MultiDiscrete)
    numbers = np.array(
        [np.ravel(value) if arrays else gym.spaces.flatten(space, value) for value in values], float
    )
    if numbers.shape[1] > MAX_LINES:
        title += f" (the {MAX_LINES} of its {numbers.shape[1]:,} numbers that vary most)"
        numbers = numbers[:, np.argsort(-numbers.std(axis=0), kind="stable")[:MAX_LINES]]
    return Panel(title, 1.5 * PLOT, lambda axes: _draw_lines(axes, numbers))


def notable_rows(happened: Sequence[Any], chances: np.ndarray) -> np.ndarray:
    """What happened, then what was likeliest, in their own order."""
    weight = chances.max(axis=0)
    weight[np.asarray(happened)] += 1
    order = np.argsort(-weight, kind="stable")[:MAX_ROWS]
    return np.sort(order[weight[order] >= NOTABLE])


def chances_panel(
    title: str,
    names: Sequence[str],
    happened: Sequence[Any],
    exact: np.ndarray | None,
    agent: np.ndarray | None,
) -> Panel:
    """Two distributions over `names` at each step, [T, N], as bars side by side."""
    given = {color: chances for color, chances in ((EXACT, exact), (AGENT, agent)) if chances is not None}
    rows = notable_rows(happened, next(iter(given.values())))
    labels, bars = [names[row] for row in rows], {color: chances[:, rows] for color, chances in given.items()}
    rest = {color: np.maximum(1 - shown.sum(axis=1), 0) for color, shown in bars.items()}
    if max(map(np.max, rest.values())) > 0.02 or not set(happened) <= set(rows):
        labels, bars = [*labels, "all others"], {c: np.column_stack([bars[c], rest[c]]) for c in bars}
    places = [rows.tolist().index(each) if each in rows else len(rows) for each in happened]
    return Panel(title, BAR_ROW * len(labels), partial(_draw_bars, labels=labels, places=places, bars=bars))


def reward_panel(paid: Sequence[float], exact: np.ndarray | None, agent: np.ndarray | None) -> Panel:
    def draw(axes: Axes) -> None:
        steps = np.arange(len(paid))
        axes.bar(steps, paid, 0.9, color=HAPPENED, edgecolor="0.45", linewidth=0.5)
        for color, shift, predicted in ((EXACT, -0.17, exact), (AGENT, 0.17, agent)):
            if predicted is not None:
                axes.plot(steps + shift, predicted, "o", color=color, markersize=3.5)
        axes.axhline(0, color="0.6", linewidth=0.5)
        axes.use_sticky_edges = False
        axes.margins(y=0.12)

    predicts = exact is not None or agent is not None
    return Panel("Reward for that action" + (", and its prediction" if predicts else ""), PLOT, draw)


def write(
    out: Path, title: str, panels: list[Panel], steps: int, legend: dict[str, str], notes: list[str]
) -> str:
    with mpl.rc_context(RC | {"font.size": 8, "axes.titlesize": 9}), replacing(out / "episode.png") as path:
        draw(title, panels, steps, legend, notes).savefig(path, dpi=170)
    return "episode.png"


def draw(title: str, panels: list[Panel], steps: int, legend: dict[str, str], notes: list[str]) -> Figure:
    """`legend` gives the label of each color that is used."""
    width = max(6.5, 1.6 + 0.27 * steps)
    lines = wrapped(notes, int(16 * width))
    footer = 0.1 + 0.135 * len(lines)
    title_lines = wrapped([title], int(10.5 * width))
    header = 0.37 + 0.18 * len(title_lines)
    height = header + sum(panel.height + TITLE for panel in panels) + footer + 0.45
    figure = Figure((width, height), layout="constrained")
    figure.get_layout_engine().set(rect=(0, footer / height, 1, 1 - (footer + header) / height), hspace=0)  # type: ignore
    ratios = [panel.height for panel in panels]
    column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=ratios)[:, 0]
    for panel, axes in zip(panels, column, strict=True):
        axes.set_title(panel.title, loc="left", fontweight="bold", pad=3)
        axes.set_xticks(np.arange(steps + 1) - 0.5, minor=True)
        axes.grid(which="minor", color="0.88", linewidth=0.5)
        axes.set_axisbelow(True)
        axes.tick_params(which="both", length=0)
        axes.spines[:].set_visible(False)
        panel.draw(axes)
    column[-1].set(xlim=(-0.5, steps - 0.5), xticks=range(0, steps, 1 + steps // 100), xlabel="Step")
    figure.text(
        0.1 / width, 1 - 0.1 / height, "\n".join(title_lines), va="top", fontsize=11, fontweight="bold"
    )
    handles: list[Patch | Line2D] = [Patch(color=color, label=label) for color, label in legend.items()]
    figure.legend(
        handles=handles,
        loc="upper left",
        bbox_to_anchor=(0, 1 - (header - 0.3) / height),
        ncols=3,
        frameon=False,
        columnspacing=1.2,
    )
    figure.text(0.1 / width, 0.08 / height, "\n".join(lines), va="bottom")
    return figure


def _draw_lines(axes: Axes, numbers: np.ndarray) -> None:
    axes.plot(numbers, marker=".", linewidth=1)


def _name_rows(axes: Axes, labels: list[str]) -> None:
    axes.set_yticks(range(len(labels)), [shortened(label) for label in labels])
    axes.set_yticks(np.arange(len(labels) + 1) - 0.5, minor=True)
    axes.set_ylim(len(labels) - 0.5, -0.5)


def _draw_marks(axes: Axes, labels: list[str], places: list[int]) -> None:
    axes.bar(range(len(places)), 0.76, 0.88, np.subtract(places, 0.38), color="0.3")
    _name_rows(axes, labels)


def _draw_bars(axes: Axes, labels: list[str], places: list[int], bars: dict[str, np.ndarray]) -> None:
    axes.bar(
        range(len(places)), 1, 1, np.subtract(places, 0.5), color=HAPPENED, edgecolor="0.45", linewidth=0.5
    )
    for color, chances in bars.items():
        steps, rows = np.nonzero(chances > 0.01)
        shift = {EXACT: -0.17, AGENT: 0.17}[color] if len(bars) > 1 else 0
        axes.bar(steps + shift, -0.9 * chances[steps, rows], 0.32, rows + 0.47, color=color)
    _name_rows(axes, labels)
