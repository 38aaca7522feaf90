"""Maps of cells, and where a model's states lie on them."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

Cell = tuple[int, int]  # row from the top, column from the left

NORTH, EAST, SOUTH, WEST = range(4)
HEADINGS = ("north", "east", "south", "west")
MAX_MAP_CELLS = 10_000  # walls included


class Layout(NamedTuple):
    """What a renderer needs to draw a model on a grid. All but `floor` have an entry for each state."""

    floor: dict[Cell, str]  # the open cells, each with a letter or "."
    agent: Sequence[Cell | None]
    prizes: Sequence[Sequence[Cell]]  # the cells that pay in this state
    heading: Sequence[int] | None = None


def neighbor(cell: Cell, heading: int) -> Cell:
    down, right = ((-1, 0), (0, 1), (1, 0), (0, -1))[heading % 4]
    return cell[0] + down, cell[1] + right


def read_map(text: str | Sequence[str], letters: str) -> dict[Cell, str]:
    """The open cells of a map in reading order, each with "." or one of `letters`, which include the goal G.

    Rows are a list, or one string split at line ends or "/". A space or "#" is a wall.
    """
    if isinstance(text, list | tuple) and all(isinstance(row, str) for row in text):
        text = "\n".join(row.rstrip("\r\n") for row in text)
    if not isinstance(text, str):
        raise ValueError(f"map is {text!r}; it should be a string or a list of strings, one for each row")
    lines = [line.rstrip() for line in text.removeprefix("\ufeff").replace("/", "\n").splitlines()]
    rows = textwrap.dedent("\n".join(lines)).strip("\n").split("\n")
    if (size := len(rows) * max(map(len, rows))) > MAX_MAP_CELLS:
        raise ValueError(f"the map covers {size:,} cells; the limit is {MAX_MAP_CELLS:,}")
    floor = {
        (r, c): mark.upper() for r, row in enumerate(rows) for c, mark in enumerate(row) if mark not in " #"
    }
    for (r, c), mark in floor.items():
        if mark not in (".", *letters):
            raise ValueError(
                f"the map has {rows[r][c]!r} in row {r + 1}, column {c + 1}; use a space or '#' for a wall, "
                f"'.' for a cell, or {' or '.join(letters)}"
            )
    goals = [cell for cell, mark in floor.items() if mark == "G"]
    if not 0 < len(goals) < len(floor):
        raise ValueError("the map needs a goal G and at least one other cell")
    for r, c in sorted(floor.keys() - _reachable(goals[0], floor))[:1]:
        raise ValueError(
            f"on the map, row {r + 1}, column {c + 1} is cut off from the goal; "
            "look for a blank line or uneven indentation"
        )
    return floor


def _reachable(source: Cell, floor: dict[Cell, str]) -> set[Cell]:
    seen, frontier = {source}, {source}
    while frontier:
        around = {neighbor(cell, heading) for cell in frontier for heading in range(4)}
        frontier = {cell for cell in around if cell in floor and cell not in seen}
        seen |= frontier
    return seen
