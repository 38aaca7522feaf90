"""Shopping (Baisero and Amato, 2018): ask where the item is, remember the answer, walk there and buy."""

from collections.abc import Iterator

import numpy as np

from pomdp_gym.domains.grid import EAST, NORTH, SOUTH, WEST, Layout, neighbor
from pomdp_gym.domains.parameters import check_count
from pomdp_gym.model import POMDP, Outcome

ACTIONS = ("query", "left", "right", "up", "down", "buy")
MOVES = {"left": WEST, "right": EAST, "up": NORTH, "down": SOUTH}
MAX_CELLS = 400


def shopping(width: int = 2, height: int = 2) -> tuple[POMDP, Layout]:
    """Ask where the item is, remember it, walk there and buy."""
    check_count("width", width, 1, MAX_CELLS)
    check_count("height", height, 1, MAX_CELLS)
    check_count("width × height", width * height, 1, MAX_CELLS)
    cells = [(row, column) for column in range(width) for row in range(height)]
    index, n = {cell: i for i, cell in enumerate(cells)}, len(cells)

    def rules(state: int, action: int) -> Iterator[Outcome]:
        agent, item = divmod(state, n)
        if ACTIONS[action] == "query":
            yield Outcome(state, item, 1, -2)
        elif ACTIONS[action] in MOVES:
            agent = index.get(neighbor(cells[agent], MOVES[ACTIONS[action]]), agent)
            yield Outcome(agent * n + item, agent, 1, -1)
        elif agent == item:
            yield from (Outcome(new_item, 0, 1 / n, 10, restart=True) for new_item in range(n))
        else:
            yield Outcome(state, agent, 1, -5)

    names = [f"r{row}c{column}" for row, column in cells]
    model = POMDP.from_rules(
        rules,
        states=[f"agent-{agent}-item-{item}" for agent in names for item in names],
        actions=ACTIONS,
        observations=names,
        start=(np.arange(n * n) < n) / n,
    )
    return model, Layout(
        dict.fromkeys(cells, "."), [c for c in cells for _ in cells], [[c] for c in cells] * n
    )
