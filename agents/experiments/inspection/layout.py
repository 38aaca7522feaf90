"""Places for a graph's boxes and labels, in rows from the start down, so that none covers another.

This is Sugiyama's method. Nodes lie in the even rows, and an arrow has a place of its own in each row that it
crosses. Its label takes one of those, in an odd row.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, count, pairwise

import numpy as np
from scipy.optimize import isotonic_regression

GAP, ROW_GAP = 0.1, 0.24  # inches
ROW_NODES = 4  # so that a picture fits the width of a page
SHUFFLES, SWEEPS = 20, 6
Size = tuple[float, float]


@dataclass(eq=False)
class Place:
    """A rectangle, by its center. y runs down."""

    row: int
    width: float = 0.0
    height: float = 0.0
    x: float = 0.0
    y: float = 0.0
    neighbors: list["Place"] = field(default_factory=list, repr=False)


@dataclass(frozen=True)
class Route:
    """An arrow's places, from its source to its target."""

    places: list[Place]
    label: Place


def arrange(
    sizes: Mapping[int, Size], arrows: Sequence[tuple[int, int, Size]], start: int
) -> tuple[dict[int, Place], list[Route]]:
    """Each arrow is a source, another node and its label's size. `start` must lead to every node."""
    depths = _depths([(source, target) for source, target, _ in arrows], start)
    nodes = {node: Place(2 * depth, *sizes[node]) for node, depth in depths.items()}
    routes = [_route(nodes[source], nodes[target], size) for source, target, size in arrows]
    by_row: dict[int, list[Place]] = defaultdict(list)
    for place in [*nodes.values(), *(place for route in routes for place in route.places[1:-1])]:
        by_row[place.row].append(place)
    rows = _untangled([by_row[row] for row in range(len(by_row))])
    _spread(rows)
    return nodes, routes


def _depths(arrows: list[tuple[int, int]], start: int) -> dict[int, int]:
    """All arrows run down but those that close a circle, unless that makes the picture much longer."""
    nearest_first, met, finished = [start], {start}, []
    for node in nearest_first:
        nearest_first += [
            target for source, target in arrows if source == node and target not in nearest_first
        ]

    def visit(node: int) -> None:
        for source, target in arrows:
            if source == node and target not in met:
                met.add(target)
                visit(target)
        finished.append(node)

    visit(start)
    flowing, compact = _stacked(arrows, finished[::-1], max), _stacked(arrows, nearest_first, min)
    return flowing if max(flowing.values()) <= max(compact.values()) + 1 else compact


def _stacked(arrows: list[tuple[int, int]], order: list[int], pick: Callable[..., int]) -> dict[int, int]:
    """Put each node below one that leads to it, in the first row that has room and none of its neighbors."""
    depths = {order[0]: 0}
    for node in order[1:]:
        above = pick(depths[source] for source, target in arrows if target == node and source in depths)
        taken = {depths.get(end) for arrow in arrows if node in arrow for end in arrow}
        taken |= {depth for depth, members in Counter(depths.values()).items() if members >= ROW_NODES}
        depths[node] = next(depth for depth in count(above + 1) if depth not in taken)
    return depths


def _route(source: Place, target: Place, label: Size) -> Route:
    step = 1 if target.row > source.row else -1
    between = [Place(row) for row in range(source.row + step, target.row, step)]
    between[0].width, between[0].height = label
    for one, other in pairwise(places := [source, *between, target]):
        one.neighbors.append(other)
        other.neighbors.append(one)
    return Route(places, between[0])


def _untangled(rows: list[list[Place]]) -> list[list[Place]]:
    """The order with the fewest crossings that sorting by the neighbors' positions finds."""
    rng, best, fewest = np.random.default_rng(0), rows, np.inf
    for _ in range(SHUFFLES):
        for sweep in range(SWEEPS):
            side = 1 if sweep % 2 else -1
            for row in rows:
                _number(row)
            for row in rows[::-side]:
                row.sort(key=lambda place: _center(place, side))
                _number(row)
            if (crossings := sum(map(_crossings, rows))) < fewest:
                best, fewest = [list(row) for row in rows], crossings
        if not fewest:
            break
        rows = [[row[i] for i in rng.permutation(len(row))] for row in rows]
    return best


def _number(row: list[Place]) -> None:
    for position, place in enumerate(row):
        place.x = (position + 0.5) / len(row)


def _center(place: Place, side: int | None = None) -> float:
    """The mean position of the neighbors in the row on one side, or of all if it has none there."""
    near = [other for other in place.neighbors if other.row - place.row == side] or place.neighbors
    return sum(other.x for other in near) / len(near)


def _crossings(row: list[Place]) -> int:
    down = [(place.x, other.x) for place in row for other in place.neighbors if other.row > place.row]
    return sum((a - c) * (b - d) < 0 for (a, b), (c, d) in combinations(down, 2))


def _spread(rows: list[list[Place]]) -> None:
    """Move each place toward its neighbors, as far as the order and the gaps allow."""
    for row in rows:
        for place in row:
            place.x = 0.0
    for row in (rows + rows[::-1]) * 15:
        widths = np.array([place.width + GAP for place in row])
        packed = widths.cumsum() - widths / 2
        wanted, weights = [_center(place) for place in row], [len(place.neighbors) for place in row]
        for place, x in zip(
            row, isotonic_regression(wanted - packed, weights=weights).x + packed, strict=True
        ):
            place.x = float(x)
    top = 0.0
    for row in rows:
        height = max(place.height for place in row)
        for place in row:
            place.y = top + height / 2
            if not place.width:
                place.height = height  # an arrow passes straight through the row
        top += height + (ROW_GAP if any(place.width for place in row) else GAP) * (1 + len(row) / 12)
