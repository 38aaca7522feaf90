"""Battleship: sink hidden ships with as few shots as you can."""

from collections.abc import Sequence

from pomdp_gym.domains.parameters import check_count
from pomdp_gym.generative import GenerativePOMDP

MAX_SIZE = 20


def battleship(size: int = 10, ships: Sequence[int] = (5, 4, 3, 2)) -> GenerativePOMDP:
    """Fire at a board until every cell of its hidden ships is hit."""
    check_count("size", size, 2, MAX_SIZE)
    if not isinstance(ships, list | tuple) or not ships:
        raise ValueError(f"ships is {ships!r}; it should be a list of lengths")
    for placed, length in enumerate(ships):
        check_count("a ship's length", length, 1, size)
        # Of the places that do not overlap each other, each earlier ship can block only so many.
        blocked = sum(ships[:placed])
        if blocked >= size * (size // length):
            raise ValueError(f"ships of {list(ships)} may not all find a place on a board of size {size}")
    from pomdp_gym.domains.battleship_simulator import Battleship  # loads numba

    return Battleship(size, ships)
