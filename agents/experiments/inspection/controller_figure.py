"""A controller's picture, drawn with matplotlib alone."""

from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path as Curve

from agents.experiments.inspection.diagram import START, Arrow, Box, Diagram, wrapped
from agents.experiments.inspection.layout import Place, Route, Size, arrange
from agents.experiments.report.style import RC
from agents.experiments.storage import replacing, write_text

MIN_WIDTH, MARGIN, PADDING, LINE, LOOP = 5.6, 0.15, 0.07, 0.155, 0.26  # inches
MAX_PIXELS = 8000
HEADING: Any = {"fontsize": 10, "fontweight": "bold"}
BODY: Any = {"fontsize": 8}


def write(out: Path, diagram: Diagram) -> list[str]:
    """Write controller.dot and controller.png, and return their names."""
    write_text(out / "controller.dot", diagram.dot())
    with mpl.rc_context(RC), replacing(out / "controller.png") as path:
        figure = draw(diagram)
        figure.savefig(path, dpi=min(170, MAX_PIXELS / max(figure.get_size_inches())))
    return ["controller.dot", "controller.png"]


def draw(diagram: Diagram) -> Figure:
    """The axes' unit is the inch, so that text can be measured before the figure has its size."""
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    sizes = {node: _box_size(figure, box) for node, box in diagram.boxes.items()}
    sizes[START] = _measure(figure, "start", HEADING)
    loops = {arrow.source: arrow for arrow in diagram.arrows if arrow.source == arrow.target}
    others = [arrow for arrow in diagram.arrows if arrow.source != arrow.target]
    beside = {node: LOOP + PADDING + _measure(figure, loop.label, BODY)[0] for node, loop in loops.items()}
    sizes = {node: (width + beside.get(node, 0), height) for node, (width, height) in sizes.items()}
    nodes, routes = arrange(
        sizes, [(a.source, a.target, _measure(figure, a.label, BODY)) for a in others], START
    )
    places = [place for route in routes for place in route.places]
    left, right = min(p.x - p.width / 2 for p in places), max(p.x + p.width / 2 for p in places)
    for node, loop in loops.items():
        nodes[node].x, nodes[node].width = nodes[node].x - beside[node] / 2, nodes[node].width - beside[node]
        _draw_loop(axes, nodes[node], loop)

    axes.text(nodes[START].x, nodes[START].y, "start", ha="center", va="center", **HEADING)
    for node, box in diagram.boxes.items():
        _draw_box(axes, nodes[node], box)
    ports = _ports(routes)
    for index, (arrow, route) in enumerate(zip(others, routes, strict=True)):
        _draw_arrow(axes, _curve(route, ports[index, 0], ports[index, -1]), arrow)
        behind = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.text(route.label.x, route.label.y, arrow.label, ha="center", va="center", bbox=behind, **BODY)

    width = max(right - left, MIN_WIDTH, _measure(figure, diagram.title, HEADING | {"fontsize": 11})[0])
    left, bottom = (left + right - width) / 2, max(p.y + p.height / 2 for p in places) + MARGIN
    caption = "\n".join(wrapped(diagram.caption, int(17 * width)))
    axes.text(left, -MARGIN, diagram.title, va="bottom", **HEADING | {"fontsize": 11})
    axes.text(left, bottom, caption, va="top", **BODY)
    top, bottom = -2 * MARGIN - LINE, bottom + _measure(figure, caption, BODY)[1] + MARGIN
    axes.set(xlim=(left - MARGIN, left + width + MARGIN), ylim=(bottom, top))
    figure.set_size_inches(width + 2 * MARGIN, bottom - top)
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


def _draw_box(axes: Axes, place: Place, box: Box) -> None:
    corner = place.x - place.width / 2, place.y - place.height / 2
    look: Any = {"facecolor": box.fill, "edgecolor": "0.3", "linewidth": 0.8, "zorder": 2}
    axes.add_patch(
        FancyBboxPatch(corner, place.width, place.height, "round,pad=0,rounding_size=0.06", **look)
    )
    for index, line in enumerate([box.heading, *box.lines]):
        y = corner[1] + PADDING + LINE * (index + 0.5)
        axes.text(place.x, y, line, ha="center", va="center", **(BODY if index else HEADING))


def _draw_arrow(axes: Axes, curve: Curve, arrow: Arrow) -> None:
    look: Any = {"color": "0.3", "linewidth": 0.6 + 0.9 * arrow.share, "mutation_scale": 11, "zorder": 1}
    axes.add_patch(FancyArrowPatch(path=curve, arrowstyle="-|>", **look))


def _draw_loop(axes: Axes, box: Place, arrow: Arrow) -> None:
    x, y, reach = box.x + box.width / 2, box.y, LOOP * 4 / 3
    points = [(x, y - 0.1), (x + reach, y - 0.25), (x + reach, y + 0.25), (x, y + 0.1)]
    _draw_arrow(axes, Curve(points, [Curve.MOVETO] + [Curve.CURVE4] * 3), arrow)
    axes.text(x + LOOP + PADDING / 2, y, arrow.label, va="center", **BODY)


def _ports(routes: list[Route]) -> dict[tuple[int, int], float]:
    """Where each end of each arrow meets its box: spread along that side, in the order that they arrive."""
    sides: dict[tuple[Place, int], list] = {}
    for index, route in enumerate(routes):
        for end, near in ((0, route.places[1]), (-1, route.places[-2])):
            sides.setdefault((route.places[end], near.row), []).append((near.x, -end, index))
    return {
        (index, -end): box.x + box.width * 0.8 * ((rank + 0.5) / len(ends) - 0.5)
        for (box, _), ends in sides.items()
        for rank, (_, end, index) in enumerate(sorted(ends))
    }


def _curve(route: Route, first_x: float, last_x: float) -> Curve:
    """Upright through each place, and a smooth bend between two."""
    source, *between, target = route.places
    sign = 1 if between[0].row > source.row else -1
    points = [(first_x, source.y + sign * source.height / 2)]
    stops = [(p.x, p.y + side * sign * p.height / 2) for p in between for side in (-1, 1)]
    for x, y in [*stops, (last_x, target.y - sign * target.height / 2)]:
        before_x, before_y = points[-1]
        points += [(before_x, (before_y + y) / 2), (x, (before_y + y) / 2), (x, y)]
    points[-2] = (0.75 * points[-1][0] + 0.25 * points[-4][0], points[-2][1])  # the head follows the line
    return Curve(points, [Curve.MOVETO] + [Curve.CURVE4] * (len(points) - 1))
