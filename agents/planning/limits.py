"""The largest counts that planning accepts. Each is far above real use, so that a slip is refused at once."""

from typing import Any

from pomdp_gym._checks import whole_number

MAX_SECONDS = 10**7  # four months
MAX_ITERATIONS = 10**7
MAX_EPISODES = 10**7
MAX_HORIZON = 10**7


def count(name: str, given: Any, most: int, least: int = 1) -> int:
    if whole_number(name, given, least) > most:
        raise ValueError(f"{name} is {given}; it should be at most {most:,}")
    return int(given)
