"""Checks of the parameters that users give to a domain."""

from numbers import Integral, Real


def check_count(name: str, value: int, low: int, high: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= value <= high:
        raise ValueError(f"{name} is {value!r}; it should be a whole number from {low} to {high:,}")


def check_number(name: str, value: float, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= value <= high:
        raise ValueError(f"{name} is {value!r}; it should be a number from {low:g} to {high:g}")


def check_fraction(name: str, value: float) -> None:
    check_number(name, value, 0, 1)
