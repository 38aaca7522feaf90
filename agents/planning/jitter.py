"""Moving the real numbers in sampled states a little, so that resampling does not leave only copies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np

BANDWIDTH = 0.3  # as a share of the particles' own spread
DISTINCT, FEWEST = 0.9, 50  # a number is continuous if that share of so many particles differed in it


class Support(NamedTuple):
    """What the particles of an episode have shown of each real number in a state."""

    is_continuous: np.ndarray
    low: np.ndarray
    high: np.ndarray


def real_rows(states: Sequence[Any]) -> np.ndarray:
    """The floats in each state, [n, D]. D is 0 if their count varies."""
    rows = list(map(_reals, states))
    return np.array(rows, float) if len(set(map(len, rows))) == 1 else np.empty((len(rows), 0))


def widened(support: Support | None, rows: np.ndarray) -> Support:
    """`support`, and what `rows` add to it. A number with few values is a label, which must not move."""
    distinct = 1 + np.count_nonzero(np.diff(np.sort(rows, axis=0), axis=0), axis=0)
    is_continuous = (distinct >= max(DISTINCT * len(rows), FEWEST)) & np.isfinite(rows).all(axis=0)
    low, high = rows.min(axis=0), rows.max(axis=0)
    if support is None or len(support.low) != len(low):
        return Support(is_continuous, low, high)
    is_continuous |= support.is_continuous
    return Support(is_continuous, np.fmin(low, support.low), np.fmax(high, support.high))


def jittered(states: Sequence[Any], support: Support, rng: np.random.Generator) -> list[Any]:
    """Liu and West's kernel, which keeps the mean and the covariance. No number leaves its known range."""
    rows, moving = real_rows(states), support.is_continuous
    offsets = rows[:, moving] - rows[:, moving].mean(axis=0)
    root = np.linalg.qr(offsets, mode="r") / np.sqrt(len(rows))  # of the covariance
    noise = rng.standard_normal((len(rows), len(root))) @ root
    moved = rows.copy()
    moved[:, moving] += (np.sqrt(1 - BANDWIDTH**2) - 1) * offsets + BANDWIDTH * noise
    moved = np.where((support.low <= moved) & (moved <= support.high), moved, rows)
    return [_with_reals(state, iter(row)) for state, row in zip(states, moved.tolist(), strict=True)]


def _reals(state: Any) -> list[float]:
    if isinstance(state, float | np.floating):
        return [float(state)]
    if isinstance(state, np.ndarray):
        return state.ravel().tolist() if state.dtype.kind == "f" else []
    return [real for part in _parts(state).values() for real in _reals(part)]


def _with_reals(state: Any, reals: Iterator[float]) -> Any:
    if isinstance(state, float | np.floating):
        return type(state)(next(reals))
    if isinstance(state, np.ndarray) and state.dtype.kind == "f":
        return np.fromiter(reals, state.dtype, state.size).reshape(state.shape)
    parts = {key: _with_reals(part, reals) for key, part in _parts(state).items()}
    if not parts:
        return state
    if isinstance(state, tuple):
        return tuple.__new__(type(state), parts.values())  # which also makes a named one
    other = copy(state)
    for key, part in parts.items():
        if is_dataclass(other):
            object.__setattr__(other, key, part)  # it may be frozen
        else:
            other[key] = part
    return other


def _parts(state: Any) -> dict:
    if isinstance(state, dict):
        return {key: state[key] for key in sorted(state, key=str)}
    if isinstance(state, tuple | list):
        return dict(enumerate(state))
    return {each.name: getattr(state, each.name) for each in fields(state)} if is_dataclass(state) else {}
