"""An estimate between two bounds."""

from typing import NamedTuple


class Interval(NamedTuple):
    """An estimate, and its 90% interval."""

    low: float
    estimate: float
    high: float
