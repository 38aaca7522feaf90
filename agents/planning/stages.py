"""Bounds that depend on the number of steps left."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from agents.planning.lower_bound import LowerBound, sweep_blind_policies
from agents.planning.transitions import Branches, Transitions
from agents.planning.upper_bound import UpperBound, sweep_informed_bound

Stage = tuple[LowerBound, UpperBound]


def first_bounds(transitions: Transitions) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """With 0, 1, 2, ... steps left: each repeated action's values and the informed bound, both [S, A]."""
    blind, informed = np.zeros((2, *transitions.reward.T.shape))
    while True:
        yield blind, informed
        later_blind, later_informed, blind, informed = blind, informed, blind.copy(), informed.copy()
        sweep_blind_policies(transitions, blind, later_blind, 1.0)
        sweep_informed_bound(transitions, informed, later_informed, 1.0)


def make_stages(transitions: Transitions, first: Branches, horizon: int) -> list[Stage]:
    """The bounds before each step, and after the last. Each is backed up from the next."""
    stages: list[Stage] = []
    lower = upper = None
    for blind, informed in islice(first_bounds(transitions), horizon + 1):
        lower = LowerBound(transitions, first, blind.copy(), lower, 1 / horizon)
        upper = UpperBound(transitions, informed, upper, 1 / horizon)
        stages.append((lower, upper))
    return stages[::-1]
