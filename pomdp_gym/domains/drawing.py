"""A map as text and as a picture, and the colors that all pictures share."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pomdp_gym.domains.grid import Cell, Layout

WALL, FLOOR, MARKED, INK = (52, 58, 70), (250, 250, 247), (226, 218, 196), (20, 20, 24)
BELIEF, PRIZE = (64, 132, 224), (240, 160, 24)


def draw_map(layout: Layout, state: int | None = None) -> list[str]:
    """The map's rows with a wall around them. A state adds the agent, and "$" where a hidden prize lies."""
    marks = dict(layout.floor)
    if state is not None:
        marks |= {cell: "$" for cell in layout.prizes[state] if marks[cell] != "G"}
        if (agent := layout.agent[state]) is not None:
            marks[agent] = "@" if layout.heading is None else "^>v<"[layout.heading[state]]
    height, width = _extent(layout)
    return ["".join(marks.get((r, c), "#") for c in range(-1, width + 1)) for r in range(-1, height + 1)]


def _extent(layout: Layout) -> tuple[int, int]:
    rows, columns = zip(*layout.floor, strict=True)
    return max(rows) + 1, max(columns) + 1


def grid_picture(
    layout: Layout, state: int, here: Mapping[Any, float], pays: Mapping[Cell, float]
) -> np.ndarray:
    """Blue: where the agent may be. An amber square: a cell that may pay. Black: the truth."""
    height, width = _extent(layout)
    side = 2 * int(np.clip(480 // max(height, width), 4, 24))  # even, because video codecs need even frames
    y, x = np.meshgrid(*[np.linspace(-1, 1, side - 2)] * 2, indexing="ij")
    from_center = np.maximum(abs(x), abs(y))
    if layout.heading is None:
        agent = np.hypot(x, y) < 0.36
    else:
        agent = np.rot90((y < 0.4) & (abs(x) < (y + 0.5) * 0.45), -layout.heading[state])

    image = np.full((height * side, width * side, 3), WALL, dtype=np.uint8)
    for (row, column), letter in layout.floor.items():
        tile = image[row * side + 1 : (row + 1) * side - 1, column * side + 1 : (column + 1) * side - 1]
        tile[:] = _shade(FLOOR if letter == "." else MARKED, BELIEF, here.get((row, column), 0))
        if pays.get((row, column)):
            tile[from_center < 0.65] = _shade(FLOOR, PRIZE, pays[row, column])
        if (row, column) in layout.prizes[state]:
            tile[(from_center > 0.56) & (from_center < 0.65)] = INK
        if (row, column) == layout.agent[state]:
            tile[agent] = INK
    return framed(image)


def _shade(empty: tuple[int, ...], full: tuple[int, ...], probability: float) -> np.ndarray:
    # The square root keeps a belief that is spread over many cells visible.
    return np.rint(np.add(empty, np.sqrt(probability) * np.subtract(full, empty)))


def framed(image: np.ndarray, margin: int = 4) -> np.ndarray:
    framed = np.full((image.shape[0] + 2 * margin, image.shape[1] + 2 * margin, 3), WALL, dtype=np.uint8)
    framed[margin:-margin, margin:-margin] = image
    return framed
