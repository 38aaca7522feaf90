"""Checks of what users give to PASQL and its analysis."""

import numpy as np
from numpy.typing import ArrayLike

TOLERANCE = 1e-6  # how far from 1 a row may sum; it is then rescaled
MAX_ENTRIES = 50_000_000  # of one [L, Z, A] table, which then takes 400 MB


def check_table_size(period: int, n_agent_states: int, n_actions: int) -> None:
    if int(period) * n_agent_states * n_actions > MAX_ENTRIES:
        raise ValueError(
            f"a table of {period} phases × {n_agent_states:,} agent states × {n_actions} actions is too "
            f"large: the limit is {MAX_ENTRIES:,} entries; use a shorter window or period"
        )


def numbers(name: str, given: ArrayLike) -> np.ndarray:
    try:
        return np.asarray(given, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} should be an array of numbers, with rows of equal length") from None


def indices(name: str, given: ArrayLike, count: int) -> np.ndarray:
    """`given` as integers, each from 0 to `count` − 1."""
    array = numbers(name, given)
    if (bad := ~((array >= 0) & (array < count) & (array == array.round()))).any():
        raise ValueError(f"{name} holds {array[bad][0]:g}; it should hold whole numbers, 0 to {count - 1}")
    return array.astype(np.int64)


def periodic_policy(name: str, given: ArrayLike, shape: tuple[int | None, ...] = (None,) * 3) -> np.ndarray:
    """`given` as probabilities [L, Z, A]. An axis that is None in `shape` may have any length."""
    array = numbers(name, given)
    fits = array.ndim == 3 and all(n in (None, found) for n, found in zip(shape, array.shape, strict=True))
    if not (fits and array.size):
        wanted = ", ".join(str(n or letter) for n, letter in zip(shape, "LZA", strict=True))
        raise ValueError(
            f"{name} has shape {array.shape}; it should be ({wanted}), for phase, agent state and action"
        )
    if not (array >= 0).all():
        raise ValueError(f"{name} holds {array[~(array >= 0)][0]}; probabilities should be at least 0")
    totals = array.sum(axis=-1)
    for phase, z in np.argwhere(np.abs(totals - 1) > TOLERANCE)[:1]:
        raise ValueError(f"{name}[{phase}][{z}] sums to {totals[phase, z]:.7g}; it should sum to 1")
    return np.ascontiguousarray(array / totals[..., None])
