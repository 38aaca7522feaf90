"""Recorded episodes: what a fit reads."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

MAX_STEPS = 10_000_000
MAX_ACTIONS, MAX_OBSERVATIONS = 64, 1024
MAX_COLUMNS = 64
UNOBSERVED = -1
READING = ("reading",)  # the one name of an observation that is made of columns
GAP, ENDING = "(missing)", "(end)"  # the names of an observation that a log lacks


class Column(NamedTuple):
    """One sensor. Its readings are real numbers or, if it has `categories`, their indices."""

    name: str
    categories: tuple[str, ...] | None = None


class Masks(NamedTuple):
    """Which actions were allowed."""

    columns: tuple[str | None, ...]  # for each action, the log's column that says so, or None if it always is
    allowed: np.ndarray  # [steps, actions]


class Clock(NamedTuple):
    """The time that the steps took. Dates are in seconds since 1970."""

    column: str
    has_dates: bool
    unit: float  # the time that one discount stands for
    starts: np.ndarray  # the time at which each episode began
    durations: np.ndarray  # of each step, in units


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """The steps of several episodes, end to end. A step is an action, and then what followed it.

    `actions`, `observations` and `rewards` have an entry for each step; the first two index the names.
    `lengths`, `terminated` and `first_observations` have one for each episode. An episode that is not
    `terminated` was cut short, and a first observation of -1 means that there was none.

    An observation may instead be made of `columns`. Then `readings` and `first_readings` have their values,
    with NaN for a missing one, and `observation_names` is READING. Context is kept in the same
    way. It is known, and neither the state nor the action changes it.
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
    reward_is_read: bool = False  # one of the `columns` says the same as the reward
    context_columns: tuple[Column, ...] = ()
    context: np.ndarray = field(default_factory=lambda: np.zeros(0))
    first_context: np.ndarray = field(default_factory=lambda: np.zeros(0))
    masks: Masks | None = None
    clock: Clock | None = None  # without one, each step takes one unit of time
    propensities: np.ndarray | None = None  # the probability with which each step's action was chosen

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
        for name, columns in (("readings", self.columns), ("context", self.context_columns)):
            check_column_count(len(columns))
            for each, n_rows in ((name, self.n_steps), (f"first_{name}", len(self.lengths))):
                object.__setattr__(self, each, _checked_readings(each, getattr(self, each), n_rows, columns))
        if self.masks and self.masks.allowed.shape != (self.n_steps, len(self.action_names)):
            raise ValueError("masks need a row for each step, and a column for each action")
        if self.durations.shape != (self.n_steps,) or not (self.durations > 0).all():
            raise ValueError("the clock needs a duration above 0 for each step")

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> Episodes:
        """From the plain lists that a file gives back."""
        own = dict(stored)
        for name in ("action_names", "observation_names"):
            own[name] = tuple(own[name])
        for name in ("columns", "context_columns"):
            own[name] = tuple(
                Column(each, None if names is None else tuple(names)) for each, names in own[name]
            )
        own["masks"] = own["masks"] and Masks(tuple(own["masks"][0]), own["masks"][1])
        own["clock"] = own["clock"] and Clock(*own["clock"])
        return cls(**own)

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

    @property
    def all_context(self) -> np.ndarray:
        """In the rows of `all_readings`."""
        return np.vstack([self.context, self.first_context, np.full((1, len(self.context_columns)), np.nan)])

    @property
    def rows_before(self) -> np.ndarray:
        """For each step, the row of `all_readings` that was the latest when its action was chosen."""
        rows = np.arange(self.n_steps) - 1
        rows[self.begins] = self.n_steps + np.arange(len(self.lengths))
        return rows

    @property
    def durations(self) -> np.ndarray:
        return self.clock.durations if self.clock else np.ones(self.n_steps)

    @property
    def elapsed(self) -> np.ndarray:
        """The units of time from the start of its episode to that of each step."""
        elapsed = self.durations.cumsum() - self.durations
        return elapsed - np.repeat(elapsed[self.begins], self.lengths)

    @property
    def clock_times(self) -> np.ndarray:
        """When each step began, on the log's own clock."""
        clock = self.clock
        return np.repeat(clock.starts, self.lengths) + clock.unit * self.elapsed if clock else self.elapsed

    @property
    def allowed(self) -> np.ndarray:
        """[steps, actions]"""
        return (
            self.masks.allowed
            if self.masks
            else np.broadcast_to(True, (self.n_steps, len(self.action_names)))
        )

    @property
    def has_conditions(self) -> bool:
        return bool(self.context_columns or self.clock)

    def returns(self, discount: float) -> np.ndarray:
        """The discounted return of each episode."""
        return np.add.reduceat(self.rewards * discount**self.elapsed, self.begins)

    def __repr__(self) -> str:
        seen = (
            f"{len(self.columns)} sensors" if self.columns else f"{len(self.observation_names)} observations"
        )
        symbols = f"{len(self.action_names)} actions, {seen}"
        return f"Episodes({len(self.lengths):,} episodes, {self.n_steps:,} steps, {symbols})"


def check_symbol_counts(n_actions: int, n_observations: int) -> None:
    if n_actions > MAX_ACTIONS or n_observations > MAX_OBSERVATIONS:
        raise ValueError(
            f"there are {n_actions:,} actions and {n_observations:,} observations; the limits are "
            f"{MAX_ACTIONS} actions and {MAX_OBSERVATIONS:,} observations"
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
