"""The cheese maze (McCallum, 1993): cells with the same walls look the same."""

from collections.abc import Iterator, Sequence

import numpy as np

from pomdp_gym.domains.grid import EAST, HEADINGS, NORTH, SOUTH, WEST, Layout, neighbor, read_map
from pomdp_gym.domains.parameters import check_count
from pomdp_gym.model import POMDP, Outcome

MOVES = (NORTH, SOUTH, EAST, WEST)
MAX_GOALS_TIMES_CELLS = 250_000  # a goal has an outcome for each cell that it restarts in


def cheese_maze(
    corridors: int = 3, depth: int = 2, map: str | Sequence[str] | None = None
) -> tuple[POMDP, Layout]:
    """Find the cheese, seeing only the walls around the cell."""
    check_count("corridors", corridors, 1, 50)
    check_count("depth", depth, 1, 100)
    if map is None:
        ends = ["G" if corridor == corridors // 2 else "." for corridor in range(corridors)]
        map = ["." * (2 * corridors - 1), *["#".join("." * corridors)] * (depth - 1), "#".join(ends)]
    elif (corridors, depth) != (3, 2):
        raise ValueError("give either a map, or corridors and depth")
    floor = read_map(map, "G")
    plain, goals = ([cell for cell in floor if floor[cell] == mark] for mark in ".G")
    if len(goals) * len(floor) > MAX_GOALS_TIMES_CELLS:
        raise ValueError(
            f"the map has {len(goals)} goals and {len(floor)} open cells; "
            f"their product should be at most {MAX_GOALS_TIMES_CELLS:,}"
        )
    cells = plain + goals
    index = {cell: state for state, cell in enumerate(cells)}
    walls = ([HEADINGS[h][0] for h in range(4) if neighbor(cell, h) not in floor] for cell in plain)
    looks = [f"walls-{''.join(sides) or 'none'}" for sides in walls] + ["goal"] * len(goals)
    observations = list(dict.fromkeys(looks))
    seen = [observations.index(look) for look in looks]

    def rules(state: int, action: int) -> Iterator[Outcome]:
        if state >= len(plain):
            yield from (Outcome(s, seen[s], 1 / len(plain), restart=True) for s in range(len(plain)))
        else:
            arrival = index.get(neighbor(cells[state], MOVES[action]), state)
            yield Outcome(arrival, seen[arrival], 1, float(arrival >= len(plain)))

    model = POMDP.from_rules(
        rules,
        states=[f"r{row}c{column}" for row, column in cells],
        actions=[HEADINGS[move] for move in MOVES],
        observations=observations,
        start=(np.arange(len(cells)) < len(plain)) / len(plain),
    )
    return model, Layout(floor, cells, [goals] * len(cells))
