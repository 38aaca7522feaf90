"""Places for a graph's boxes, arrows and labels, from Graphviz's `dot`. The unit is the inch, and y runs up.

Graphviz is given sizes and no text, so the picture does not depend on the fonts that it finds.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pygraphviz

POINTS = 72  # in an inch
Size = tuple[float, float]


class Route(NamedTuple):
    curve: np.ndarray  # [3k + 1, 2]: the control points of k cubic Bézier pieces
    tip: np.ndarray
    label: np.ndarray  # its center


class Arrangement(NamedTuple):
    size: np.ndarray
    centers: dict[int, np.ndarray]
    routes: list[Route]


def arrange(sizes: Mapping[int, Size], arrows: Sequence[tuple[int, int, Size]]) -> Arrangement:
    """Each arrow is a source, a target and its label's size."""
    graph = pygraphviz.AGraph(directed=True, ranksep=0.25, nodesep=0.15)
    for node, (width, height) in sizes.items():
        graph.add_node(node, shape="box", label="", fixedsize=True, width=width, height=height)
    for source, target, size in arrows:
        width, height = np.ceil(np.multiply(size, POINTS)).astype(int) + 4
        blank = f'<<table fixedsize="true" width="{width}" height="{height}" border="0" cellspacing="0">'
        graph.add_edge(
            source, target, label=f'{blank}<tr><td cellpadding="0"></td></tr></table>>', arrowsize=0.6
        )
    graph.layout("dot")
    routes = []
    for source, target, _ in arrows:
        edge = graph.get_edge(source, target).attr
        tip, *curve = _inches(edge["pos"].removeprefix("e,"))
        routes.append(Route(np.array(curve), tip, _inches(edge["lp"])[0]))
    centers = {node: _inches(graph.get_node(node).attr["pos"])[0] for node in sizes}
    return Arrangement(_inches(graph.graph_attr["bb"])[1], centers, routes)


def _inches(points: str) -> np.ndarray:
    return np.array(points.replace(",", " ").split(), float).reshape(-1, 2) / POINTS
