"""Recorded episodes: what a fit reads."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

MAX_STEPS = 10_000_000
MAX_ACTIONS, MAX_OBSERVATIONS, MAX_PAIRS = 64, 1024, 8192
MAX_COLUMNS = 64
UNOBSERVED = -1
READING = ("reading",)  # the one name of an observation that is made of columns
GAP, ENDING = "(missing)", "(end)"  # the names of an observation that a log lacks


class Column(NamedTuple):
    """One sensor. Its readings are real numbers or, if it has `categories`, their indices."""

    name: str
    categories: tuple[str, ...] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """The steps of several episodes, end to end. A step is an action, and then what followed it.

    `actions`, `observations` and `rewards` have an entry for each step; the first two index the names.
    `lengths`, `terminated` and `first_observations` have one for each episode. An episode that is not
    `terminated` was cut short, and a first observation of -1 means that there was none.

    An observation may instead be made of `columns`. Then `readings` and `first_readings` have their values,
    with NaN for a missing one, and `observation_names` is READING.
    """

    actions: np.ndarray
    observations: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray
    first_observations: np.ndarray
    action_names: tuple[str, ...]
    observation_names: tuple[str, ...]
    columns: tuple[Column, ...] = ()
    readings: np.ndarray = field(default_factory=lambda: np.zeros(0))
    first_readings: np.ndarray = field(default_factory=lambda: np.zeros(0))
    symbol_column: str = "observation"  # where a log keeps the observations that have names
    description: str = ""  # how the log was read
    is_cost: bool = False  # the log has the negatives of the rewards

    def __post_init__(self) -> None:
        check_symbol_counts(len(self.action_names), len(self.observation_names))
        ranges = {
            "actions": (0, len(self.action_names) - 1),
            "observations": (0, len(self.observation_names) - 1),
            "lengths": (1, MAX_STEPS),
            "first_observations": (UNOBSERVED, len(self.observation_names) - 1),
        }
        for name, (least, most) in ranges.items():
            values = np.asarray(getattr(self, name))
            if (values.size and values.dtype.kind not in "iu") or ((values < least) | (values > most)).any():
                raise ValueError(f"{name} should be whole numbers from {least} to {most}")
            object.__setattr__(self, name, values.astype(np.int64, copy=False))
        object.__setattr__(self, "rewards", np.asarray(self.rewards, float))
        object.__setattr__(self, "terminated", np.asarray(self.terminated, bool))
        if not np.isfinite(self.rewards).all():
            raise ValueError("rewards should be finite")
        if {self.actions.shape, self.observations.shape, self.rewards.shape} != {(self.lengths.sum(),)}:
            raise ValueError(f"actions, observations and rewards each need {self.lengths.sum()} entries")
        if {self.lengths.shape, self.terminated.shape, self.first_observations.shape} != {
            (self.lengths.size,)
        }:
            raise ValueError("lengths, terminated and first_observations each need an entry for each episode")
        if self.n_steps > MAX_STEPS:
            raise ValueError(f"there are {self.n_steps:,} steps; the limit is {MAX_STEPS:,}")
        check_column_count(len(self.columns))
        for name, n_rows in (("readings", self.n_steps), ("first_readings", len(self.lengths))):
            object.__setattr__(self, name, _checked_readings(name, getattr(self, name), n_rows, self.columns))

    @property
    def n_steps(self) -> int:
        return len(self.actions)

    @property
    def begins(self) -> np.ndarray:
        """The first step of each episode."""
        return self.lengths.cumsum() - self.lengths

    @property
    def times(self) -> np.ndarray:
        """The place of each step in its episode, from 0."""
        return np.arange(self.n_steps) - np.repeat(self.begins, self.lengths)

    @property
    def endings(self) -> np.ndarray:
        """Whether each step terminated its episode."""
        endings = np.zeros(self.n_steps, bool)
        endings[self.lengths.cumsum() - 1] = self.terminated
        return endings

    @property
    def symbols(self) -> np.ndarray:
        """Each step's observation, plus the number of observations if the episode terminated on it."""
        return self.observations + len(self.observation_names) * self.endings

    @property
    def all_readings(self) -> np.ndarray:
        """Those of the steps, then the first of each episode, and last, a row with none."""
        return np.vstack([self.readings, self.first_readings, np.full((1, len(self.columns)), np.nan)])

    def returns(self, discount: float) -> np.ndarray:
        """The discounted return of each episode."""
        return np.add.reduceat(self.rewards * discount**self.times, self.begins)

    def __repr__(self) -> str:
        seen = (
            f"{len(self.columns)} sensors" if self.columns else f"{len(self.observation_names)} observations"
        )
        symbols = f"{len(self.action_names)} actions, {seen}"
        return f"Episodes({len(self.lengths):,} episodes, {self.n_steps:,} steps, {symbols})"


def check_symbol_counts(n_actions: int, n_observations: int) -> None:
    if n_actions > MAX_ACTIONS or n_observations > MAX_OBSERVATIONS or n_actions * n_observations > MAX_PAIRS:
        raise ValueError(
            f"there are {n_actions:,} actions and {n_observations:,} observations; the limits are "
            f"{MAX_ACTIONS} actions, {MAX_OBSERVATIONS:,} observations and {MAX_PAIRS:,} for their product"
        )


def check_column_count(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"an observation has {n_columns:,} columns; the limit is {MAX_COLUMNS}")


def _checked_readings(name: str, given: np.ndarray, n_rows: int, columns: tuple[Column, ...]) -> np.ndarray:
    values = np.asarray(given, float) if columns else np.zeros((n_rows, 0))
    if values.shape != (n_rows, len(columns)) or np.isinf(values).any():
        raise ValueError(f"{name} should be {n_rows} rows of {len(columns)} numbers, each finite or NaN")
    for column, readings in zip(columns, values.T, strict=True):
        present = readings[~np.isnan(readings)]
        if column.categories is not None and not np.isin(present, range(len(column.categories))).all():
            raise ValueError(f"the {name} of {column.name} should index its categories")
    return values
