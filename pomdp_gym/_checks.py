"""Checks of arguments that several modules share."""

from numbers import Integral
from typing import Any


def whole_number(name: str, given: Any, least: int = 1) -> int:
    """`given` as a Python int, or a ValueError that names it."""
    if isinstance(given, bool) or not isinstance(given, Integral) or int(given) < least:
        raise ValueError(f"{name} is {given!r}; it should be a whole number, at least {least}")
    return int(given)


def time_limit(given: Any) -> int | None:
    """A `max_episode_steps`, or None for no limit, which `gym.make` writes as -1."""
    return None if given in (None, -1) else whole_number("max_episode_steps", given)
