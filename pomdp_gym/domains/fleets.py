"""Where Battleship's ships may lie: before any shot, and given the hits and misses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pomdp_gym.compiling import njit


class Places(NamedTuple):
    """Every place of every ship. Those of a ship lie together: the horizontal ones, then as many vertical."""

    n_cells: int
    offsets: np.ndarray  # [ships + 1]
    ship: np.ndarray
    first: np.ndarray  # the cells are first, first + stride, ...
    stride: np.ndarray
    length: np.ndarray


def make_places(size: int, ships: Sequence[int]) -> Places:
    rows = [
        (ship, line * across + start * stride, stride, length)
        for ship, length in enumerate(ships)
        for stride, across in ((1, size), (size, 1))
        for line in range(size)
        for start in range(size - length + 1)
    ]
    columns = np.array(rows).T.copy()
    return Places(size**2, np.searchsorted(columns[0], np.arange(len(ships) + 1)), *columns)


@njit(cache=True, inline="always")
def _is_clear(places: Places, place: int, taken: np.ndarray) -> bool:
    count = 0
    for i in range(places.length[place]):
        count += taken[places.first[place] + i * places.stride[place]]
    return count == 0


@njit(cache=True, inline="always")
def _mark(places: Places, place: int, taken: np.ndarray) -> None:
    for i in range(places.length[place]):
        taken[places.first[place] + i * places.stride[place]] = 1


@njit(cache=True)
def place_fleets(places: Places, n: int, rng: np.random.Generator) -> np.ndarray:
    """`n` boards with 1 on the ships. Each ship tosses a coin for its direction, and takes a free place."""
    boards = np.zeros((n, places.n_cells), np.int8)
    for board in boards:
        for ship in range(len(places.offsets) - 1):
            half = (places.offsets[ship + 1] - places.offsets[ship]) // 2
            first = places.offsets[ship] + half * (rng.random() < 0.5)
            place = first + int(rng.random() * half)
            while not _is_clear(places, place, board):
                place = first + int(rng.random() * half)
            _mark(places, place, board)
    return boards


@njit(cache=True)
def _prior(places: Places, fleet: np.ndarray, taken: np.ndarray) -> float:
    """In proportion to the probability that `place_fleets` gives these places, which do not overlap."""
    probability = 1.0
    taken[:] = 0
    for ship, own in enumerate(fleet):
        half = (places.offsets[ship + 1] - places.offsets[ship]) // 2
        first, free = own - (own - places.offsets[ship]) % half, 0
        for place in range(first, first + half):
            free += _is_clear(places, place, taken)
        probability *= half / free
        _mark(places, own, taken)
    return probability


@njit(cache=True)
def weigh_fleets(
    places: Places, hits: np.ndarray, misses: np.ndarray, n: int, rng: np.random.Generator
) -> np.ndarray:
    """For each cell, the total importance weight of those of `n` drawn fleets that cover it.

    A fleet is built by covering its first bare hit with any ship that is left, until all hits are covered.
    The other ships then go anywhere. Each fleet has just one way to be built, so its weight is its prior
    times the number of choices on that way.
    """
    n_ships = len(places.offsets) - 1
    covering, counts = (
        np.empty((places.n_cells, 2 * places.length[places.offsets[:-1]].sum()), np.int64),
        np.zeros(places.n_cells, np.int64),
    )
    open_places, n_open = np.empty(len(places.ship), np.int64), np.zeros(n_ships, np.int64)
    for place, ship in enumerate(places.ship):
        if _is_clear(places, place, misses):
            if _is_clear(places, place, hits):
                open_places[places.offsets[ship] + n_open[ship]] = place
                n_open[ship] += 1
            for i in range(places.length[place]):
                cell = places.first[place] + i * places.stride[place]
                covering[cell, counts[cell]] = place
                counts[cell] += 1

    totals, taken, fleet = (
        np.zeros(places.n_cells),
        np.zeros(places.n_cells, np.int8),
        np.empty(n_ships, np.int64),
    )
    choices = np.empty(covering.shape[1], np.int64)
    for _ in range(n):
        taken[:], fleet[:], weight = 0, -1, 1.0
        for cell in range(places.n_cells):
            if weight and hits[cell] and not taken[cell]:
                count = 0
                for place in covering[cell, : counts[cell]]:
                    choices[count] = place
                    count += fleet[places.ship[place]] < 0 and _is_clear(places, place, taken)
                weight *= count
                if count:
                    place = choices[int(rng.random() * count)]
                    fleet[places.ship[place]] = place
                    _mark(places, place, taken)
        for ship in range(n_ships):
            if weight and fleet[ship] < 0:
                weight *= n_open[ship]
                if weight:
                    fleet[ship] = open_places[places.offsets[ship] + int(rng.random() * n_open[ship])]
                    weight *= _is_clear(places, fleet[ship], taken)
                    _mark(places, fleet[ship], taken)
        if weight:
            weight *= _prior(places, fleet, taken)
            for cell in range(places.n_cells):
                totals[cell] += weight * taken[cell]
    return totals
