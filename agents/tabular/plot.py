"""The iterates of Q against their limit."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from agents.tabular.q_table import MARKS, QTable

COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")  # Okabe and Ito's
Cell = tuple[int, int]  # phase, agent state


def iterates_figure(table: QTable, limit: np.ndarray | None) -> Figure:
    cells = table.watched if table.iterates else table.most_visited()
    if not len(cells):
        raise ValueError("there are no iterates yet; call learn first")
    steps = [*MARKS[: len(table.iterates)], table.steps]
    values = np.array([*table.iterates, table.rows(table.q, cells)])
    return draw(steps, [divmod(cell, table.behavior.shape[1]) for cell in cells], values, limit)


def draw(steps: list[int], cells: list[Cell], values: np.ndarray, limit: np.ndarray | None) -> Figure:
    """A panel for each cell, and in it a line for each action, from `values` [steps, cells, A]."""
    columns = min(len(cells), 2 if len(cells) <= 4 else 4)
    rows = -(-len(cells) // columns)
    figure = Figure(figsize=(1.3 + 3.2 * columns, 0.5 + 2.4 * rows), dpi=150, layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, squeeze=False).ravel()
    colors = [COLORS[action % len(COLORS)] for action in range(values.shape[-1])]
    for k, (panel, (phase, z)) in enumerate(zip(panels, cells, strict=False)):
        panel.set(title=f"phase {phase}, agent state {z}", xscale="log")
        panel.spines[["top", "right"]].set_visible(False)
        for action, color in enumerate(colors):
            panel.plot(steps, values[:, k, action], color=color, marker=".", markevery=[-1])
            if limit is not None and not np.isnan(limit[phase, z, action]):
                panel.axhline(limit[phase, z, action], color=color, linestyle="--", linewidth=1)
    for spare in panels[len(cells) :]:
        spare.remove()
    legend = [Line2D([], [], color=color, label=f"action {action}") for action, color in enumerate(colors)]
    if limit is not None:
        legend.append(Line2D([], [], color="gray", linestyle="--", linewidth=1, label="limit"))
    figure.legend(handles=legend, loc="outside right center", frameon=False)
    figure.supxlabel("steps")
    figure.supylabel("Q")
    return figure
