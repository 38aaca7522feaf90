"""HeavenHell (Thrun; Geffner and Bonet, 1998): walk away from the goal to learn which side it is on."""

from collections.abc import Iterator

import numpy as np

from pomdp_gym.domains.grid import EAST, HEADINGS, NORTH, SOUTH, WEST, Layout, neighbor
from pomdp_gym.domains.parameters import check_count
from pomdp_gym.model import POMDP, Outcome

MOVES = (NORTH, SOUTH, EAST, WEST)
SIDES = ("left", "right")


def heaven_hell(size: int = 3) -> tuple[POMDP, Layout]:
    """Ask the priest which side heaven is on, then walk there."""
    check_count("size", size, 1, 1000)
    stem = [(size - i, size) for i in range(size + 1)]
    left, right = ([(0, size + sign * i) for i in range(1, size + 1)] for sign in (-1, 1))
    to_priest = [(size + 1, size + i) for i in range(size + 1)]
    cells = stem + left + right + to_priest
    index, n = {cell: i for i, cell in enumerate(cells)}, len(cells)
    exits = (left[-1], right[-1])

    def rules(state: int, action: int) -> Iterator[Outcome]:
        side, place = divmod(state, n)
        if cells[place] in exits:
            reward = 1 if cells[place] == exits[side] else -1
            yield from (Outcome(arrival, 0, 0.5, reward, restart=True) for arrival in (0, n))
        else:
            place = index.get(neighbor(cells[place], MOVES[action]), place)
            yield Outcome(side * n + place, place + side if place == n - 1 else place, 1)

    model = POMDP.from_rules(
        rules,
        states=[f"cell-{place}-heaven-{side}" for side in SIDES for place in range(n)],
        actions=[HEADINGS[move] for move in MOVES],
        observations=[*(f"cell-{place}" for place in range(n - 1)), *SIDES],
        start=(np.arange(2 * n) % n == 0) / 2,
        discount=0.99,
    )
    floor = dict.fromkeys(cells, ".") | {cells[-1]: "P"}
    return model, Layout(floor, cells * 2, [[heaven] for heaven in exits for _ in cells])
