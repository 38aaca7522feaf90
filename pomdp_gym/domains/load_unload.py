"""Load/Unload (Peshkin, Meuleau and Kaelbling, 1999): one bit of memory, whether the cart is loaded."""

from collections.abc import Iterator

from pomdp_gym.domains.grid import Layout
from pomdp_gym.domains.parameters import check_count
from pomdp_gym.model import POMDP, Outcome

LOADING, UNLOADING, TRAVEL = range(3)


def load_unload(length: int = 5) -> tuple[POMDP, Layout]:
    """Shuttle along a road without seeing whether the cart is loaded."""
    check_count("length", length, 2, 10_000)
    last = length - 1

    def rules(state: int, action: int) -> Iterator[Outcome]:
        place, was_empty = divmod(state, 2)
        empty = {0: 0, last: 1}.get(place, was_empty)
        place = min(max(place + (1, -1)[action], 0), last)
        seen = {0: LOADING, last: UNLOADING}.get(place, TRAVEL)
        yield Outcome(2 * place + empty, seen, 1, float(empty != was_empty))

    model = POMDP.from_rules(
        rules,
        states=[f"cell-{place}-{load}" for place in range(length) for load in ("loaded", "empty")],
        actions=("right", "left"),
        observations=("loading", "unloading", "travel"),
    )
    cells = [(0, place) for place in range(length)]
    floor = dict.fromkeys(cells, ".") | {cells[0]: "L", cells[-1]: "U"}
    return model, Layout(
        floor, [cell for cell in cells for _ in range(2)], [[cells[-1]], [cells[0]]] * length
    )
