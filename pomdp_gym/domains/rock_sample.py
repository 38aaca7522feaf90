"""RockSample (Smith and Simmons, 2004): check rocks from afar, sample the good ones, and leave."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pomdp_gym.domains.grid import EAST, HEADINGS, NORTH, SOUTH, WEST, Cell, Layout, neighbor
from pomdp_gym.domains.parameters import check_count, check_number
from pomdp_gym.generative import GenerativePOMDP
from pomdp_gym.model import POMDP, Outcome

MOVES = (NORTH, SOUTH, EAST, WEST)
SAMPLE = len(MOVES)
NONE, GOOD, BAD = range(3)
PUBLISHED_ROCKS = {  # (x, y), by the size and the number of rocks
    (7, 8): ((2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6)),
    (11, 11): ((0, 3), (0, 7), (1, 8), (2, 4), (3, 3), (3, 8), (4, 3), (5, 8), (6, 1), (9, 3), (9, 9)),
}
MAX_ROCKS = 32
MAX_STATES = 250_000
SMALL = 20_000  # states; a table of that many takes a second to build


def rock_sample(
    size: int = 7,
    rocks: int | Sequence[Sequence[int]] = 8,
    half_efficiency_distance: float = 20.0,
    illegal_cost: float = 0.0,
    illegal_ends: bool = False,
    table: bool | None = None,
) -> tuple[POMDP, Layout] | GenerativePOMDP:
    """Check rocks from afar, sample the good ones, and leave to the east.

    A check is right with probability 3/4 at `half_efficiency_distance`. It is illegal to sample bare ground,
    or to drive into an edge other than the east one. SARSOP's rules are `illegal_cost=100` and
    `illegal_ends=True`. `table` chooses between a table and a simulator; by default, small sizes are tables.
    """
    check_number("half_efficiency_distance", half_efficiency_distance, 1e-6, 1e12)
    check_number("illegal_cost", illegal_cost, 0, 1e12)
    if illegal_ends not in (True, False):
        raise ValueError(f"illegal_ends is {illegal_ends!r}; it should be True or False")
    check_count("size", size, 1, 100)
    if table not in (None, True, False):
        raise ValueError(f"table is {table!r}; it should be True, False or None")
    positions = _positions(size, rocks)
    if table or (table is None and is_small(size, len(positions))):
        return _table(size, positions, half_efficiency_distance, illegal_cost, illegal_ends)
    from pomdp_gym.domains.rock_simulator import RockSample  # loads numba

    return RockSample(size, positions, half_efficiency_distance, illegal_cost, illegal_ends)


def is_small(size: int, n_rocks: int) -> bool:
    return size**2 * 2 ** min(n_rocks, MAX_ROCKS) <= SMALL


def _table(
    size: int,
    positions: Sequence[Sequence[int]],
    half_efficiency_distance: float,
    illegal_cost: float,
    illegal_ends: bool,
) -> tuple[POMDP, Layout]:
    sites = [(size - 1 - y, x) for x, y in positions]
    n_masks = 2 ** len(sites)  # bit i of a mask says that rock i is good
    ended = size**2 * n_masks
    if ended > MAX_STATES:
        raise ValueError(
            f"size {size} with {len(sites)} rocks has {ended:,} states; "
            f"for a table, the limit is {MAX_STATES:,}"
        )
    cells = [(size - 1 - y, x) for x in range(size) for y in range(size)]
    index = {cell: i for i, cell in enumerate(cells)}

    def illegal(state: int) -> Outcome:
        return Outcome(ended if illegal_ends else state, NONE, 1, 0 - illegal_cost, terminal=illegal_ends)

    def rules(state: int, action: int) -> Iterator[Outcome]:
        place, mask = divmod(state, n_masks)
        if state == ended:
            yield Outcome(ended, NONE, 1, terminal=True)
        elif action < SAMPLE:
            target = neighbor(cells[place], MOVES[action])
            if target[1] == size:
                yield Outcome(ended, NONE, 1, 10, terminal=True)
            elif target in index:
                yield Outcome(index[target] * n_masks + mask, NONE, 1)
            else:
                yield illegal(state)
        elif action > SAMPLE:
            rock = action - SAMPLE - 1
            right = (1 + 2 ** (-math.dist(cells[place], sites[rock]) / half_efficiency_distance)) / 2
            looks_good = right if mask >> rock & 1 else 1 - right
            yield from (Outcome(state, GOOD, looks_good), Outcome(state, BAD, 1 - looks_good))
        elif cells[place] in sites:
            good_bit = mask & 1 << sites.index(cells[place])
            yield Outcome(state - good_bit, NONE, 1, 10 if good_bit else -10)
        else:
            yield illegal(state)

    qualities = ["".join("bg"[mask >> rock & 1] for rock in range(len(sites))) for mask in range(n_masks)]
    model = POMDP.from_rules(
        rules,
        states=[*(f"x{x}y{size - 1 - row}-{quality}" for row, x in cells for quality in qualities), "end"],
        actions=[*(HEADINGS[move] for move in MOVES), "sample", *(f"check-{i}" for i in range(len(sites)))],
        observations=("none", "good", "bad"),
        start=(np.arange(ended + 1) // n_masks == size // 2) / n_masks,
    )
    good_sites = [[site for site, q in zip(sites, quality, strict=True) if q == "g"] for quality in qualities]
    agent: list[Cell | None] = [cell for cell in cells for _ in range(n_masks)]
    floor = dict.fromkeys(cells, ".") | dict.fromkeys(sites, "R")
    return model, Layout(floor, [*agent, None], [*good_sites * len(cells), []])


def scattered_rocks(size: int, count: int) -> list[tuple[int, int]]:
    # RandomState's stream is frozen, so a size always means the same layout.
    return [divmod(int(i), size) for i in np.random.RandomState(0).permutation(size**2)[:count]]


def _positions(size: int, rocks: int | Sequence[Sequence[int]]) -> Sequence[Sequence[int]]:
    if isinstance(rocks, int | np.integer):
        check_count("rocks", rocks, 1, min(size**2, MAX_ROCKS))
        return PUBLISHED_ROCKS.get((size, int(rocks))) or scattered_rocks(size, int(rocks))
    given = np.array(rocks, dtype=object)
    if given.ndim != 2 or given.shape[1] != 2:
        raise ValueError(f"rocks is {rocks!r}; it should be a count, or a list of (x, y) positions")
    check_count("the number of rocks", len(given), 1, MAX_ROCKS)
    for coordinate in given.flat:
        check_count("a rock's coordinate", coordinate, 0, size - 1)
    if len({tuple(position) for position in given}) < len(given):
        raise ValueError(f"rocks is {rocks!r}; no two rocks should share a cell")
    return given.tolist()
