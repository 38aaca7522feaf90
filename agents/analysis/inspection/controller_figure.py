"""A controller's picture, laid out by Graphviz and drawn by matplotlib."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path as Curve

from agents.analysis.inspection.diagram import RC, START, Arrow, Box, Diagram, wrapped
from agents.analysis.inspection.layout import Route, Size, arrange
from agents.core.storage import replacing

MIN_WIDTH, MARGIN, PADDING, LINE = 5.6, 0.15, 0.07, 0.155  # inches
MAX_PIXELS = 8000
TITLE: Any = {"fontsize": 11, "fontweight": "bold"}
HEADING: Any = {"fontsize": 10, "fontweight": "bold"}
BODY: Any = {"fontsize": 8}


def write(out: Path, diagram: Diagram) -> list[str]:
    """Write controller.dot and controller.png, and return their names."""
    with replacing(out / "controller.dot") as path:
        path.write_bytes(diagram.dot().encode())
    with mpl.rc_context(RC), replacing(out / "controller.png") as path:
        figure = draw(diagram)
        figure.savefig(path, dpi=min(170, MAX_PIXELS / max(figure.get_size_inches())))
    return ["controller.dot", "controller.png"]


def draw(diagram: Diagram) -> Figure:
    """The axes' unit is the inch, so that text can be measured before the figure has its size."""
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    sizes = {START: _measure(figure, "start", HEADING)}
    sizes |= {node: _box_size(figure, box) for node, box in diagram.boxes.items()}
    links = [(arrow.source, arrow.target, _measure(figure, arrow.label, BODY)) for arrow in diagram.arrows]
    (graph_width, graph_height), centers, routes = arrange(sizes, links)

    axes.text(centers[START][0], centers[START][1], "start", ha="center", va="center", **HEADING)
    for node, box in diagram.boxes.items():
        _draw_box(axes, centers[node], sizes[node], box)
    for arrow, route in zip(diagram.arrows, routes, strict=True):
        _draw_arrow(axes, route, arrow)

    width = max(graph_width, MIN_WIDTH, _measure(figure, diagram.title, TITLE)[0])
    left = (graph_width - width) / 2
    caption = "\n".join(wrapped(diagram.caption, int(17 * width)))
    axes.text(left, graph_height + MARGIN, diagram.title, va="bottom", **TITLE)
    axes.text(left, -MARGIN, caption, va="top", **BODY)
    top = graph_height + 2 * MARGIN + LINE
    bottom = -2 * MARGIN - _measure(figure, caption, BODY)[1]
    axes.set(xlim=(left - MARGIN, left + width + MARGIN), ylim=(bottom, top))
    figure.set_size_inches(width + 2 * MARGIN, top - bottom)
    return figure


def _measure(figure: Figure, text: str, font: dict[str, Any]) -> Size:
    if not text:
        return 0.0, 0.0
    extent = (artist := figure.text(0, 0, text, **font)).get_window_extent()
    artist.remove()
    return extent.width / figure.dpi, extent.height / figure.dpi


def _box_size(figure: Figure, box: Box) -> Size:
    width = max(_measure(figure, box.heading, HEADING)[0], _measure(figure, "\n".join(box.lines), BODY)[0])
    return width + 2 * PADDING, LINE * (1 + len(box.lines)) + 2 * PADDING


def _draw_box(axes: Axes, center: np.ndarray, size: Size, box: Box) -> None:
    (x, y), (width, height) = center, size
    look: Any = {"facecolor": box.fill, "edgecolor": "0.3", "linewidth": 0.8}
    corner = x - width / 2, y - height / 2
    axes.add_patch(FancyBboxPatch(corner, width, height, "round,pad=0,rounding_size=0.06", **look))
    for index, line in enumerate([box.heading, *box.lines]):
        line_y = y + height / 2 - PADDING - LINE * (index + 0.5)
        axes.text(x, line_y, line, ha="center", va="center", **(BODY if index else HEADING))


def _draw_arrow(axes: Axes, route: Route, arrow: Arrow) -> None:
    codes = [Curve.MOVETO] + [Curve.CURVE4] * (len(route.curve) - 1) + [Curve.LINETO]
    curve = Curve(np.vstack([route.curve, route.tip]), codes)
    look: Any = {"color": "0.3", "linewidth": 0.6 + 0.9 * arrow.share, "mutation_scale": 11}
    axes.add_patch(FancyArrowPatch(path=curve, arrowstyle="-|>", **look))
    behind = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}  # another arrow may cross a loop's label
    axes.text(route.label[0], route.label[1], arrow.label, ha="center", va="center", bbox=behind, **BODY)
