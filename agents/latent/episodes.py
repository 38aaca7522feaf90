"""Recorded episodes: what a fit reads."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

MAX_STEPS = 10_000_000
MAX_ACTIONS, MAX_OBSERVATIONS, MAX_PAIRS = 64, 1024, 8192
UNOBSERVED = -1


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """The steps of several episodes, end to end. A step is an action, and then what followed it.

    `actions`, `observations` and `rewards` have an entry for each step; the first two index the names.
    `lengths`, `terminated` and `first_observations` have one for each episode. An episode that is not
    `terminated` was cut short, and a first observation of -1 means that there was none.
    """

    actions: np.ndarray
    observations: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray
    first_observations: np.ndarray
    action_names: tuple[str, ...]
    observation_names: tuple[str, ...]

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

    @property
    def n_steps(self) -> int:
        return len(self.actions)

    def returns(self, discount: float) -> np.ndarray:
        """The discounted return of each episode."""
        begins = self.lengths.cumsum() - self.lengths
        times = np.arange(self.n_steps) - np.repeat(begins, self.lengths)
        return np.add.reduceat(self.rewards * discount**times, begins)

    def __repr__(self) -> str:
        symbols = f"{len(self.action_names)} actions, {len(self.observation_names)} observations"
        return f"Episodes({len(self.lengths):,} episodes, {self.n_steps:,} steps, {symbols})"


def check_symbol_counts(n_actions: int, n_observations: int) -> None:
    if n_actions > MAX_ACTIONS or n_observations > MAX_OBSERVATIONS or n_actions * n_observations > MAX_PAIRS:
        raise ValueError(
            f"there are {n_actions:,} actions and {n_observations:,} observations; the limits are "
            f"{MAX_ACTIONS} actions, {MAX_OBSERVATIONS:,} observations and {MAX_PAIRS:,} for their product"
        )
