"""Numbers as text, with enough digits whatever the rewards' units."""

import math
from typing import Any

import numpy as np

MISSING = "–"
ROUNDING = 1e-12  # relative to the numbers that a result was computed from


def without_rounding(value: Any, scale: Any) -> Any:
    """`value`, or exactly 0 where it is only what rounding left of numbers of the size `scale`."""
    return np.where(np.abs(value) <= ROUNDING * np.abs(scale), 0.0, value)[()]


def number(value: float) -> str:
    """Three decimals, or three significant digits where those would say too little or too much."""
    if math.isnan(value):
        return MISSING
    return format(value, ".3f" if value == 0 or 0.1 <= abs(value) < 1e9 else "#.3g")


def with_error(value: float, error: float) -> str:
    """`value ± error`, or the value alone if the error is NaN."""
    if math.isnan(error):
        return number(value)
    error = without_rounding(error, value)
    return f"{number(value)} ± {format(error, '.3f') if 0.1 <= abs(value) < 1e9 else number(error)}"


def formatted(value: float, style: str) -> str:
    return MISSING if math.isnan(value) else format(value, style)
