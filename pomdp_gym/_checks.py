"""Checks of arguments that several modules share, and the limits on them."""

from numbers import Integral
from typing import Any

MAX_EPISODE_STEPS = 10_000_000
MAX_ENVS = 1_000_000
MAX_WINDOW = 10_000  # steps
MAX_WINDOW_WIDTH = 10_000_000  # numbers in one window
MAX_SHOWN = 500_000_000  # numbers in the beliefs or windows of all the envs of a batch


def whole_number(name: str, given: Any, least: int = 1, most: int | None = None) -> int:
    """`given` as a Python int, or a ValueError that names it."""
    if isinstance(given, bool) or not isinstance(given, Integral) or int(given) < least:
        raise ValueError(f"{name} is {given!r}; it should be a whole number, at least {least}")
    if most is not None and int(given) > most:
        raise ValueError(f"{name} is {int(given):,}; the limit is {most:,}")
    return int(given)


def time_limit(given: Any) -> int | None:
    """A `max_episode_steps`, or None for no limit, which `gym.make` writes as -1."""
    if given in (None, -1):
        return None
    try:
        return whole_number("max_episode_steps", given, most=MAX_EPISODE_STEPS)
    except ValueError as error:
        raise ValueError(f"{error} (or -1, for no time limit)") from None
