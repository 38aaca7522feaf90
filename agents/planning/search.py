"""The anytime search that chooses where to improve the two bounds."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import cache

import numpy as np

from agents.planning.belief import ExactBelief
from agents.planning.limits import MAX_ITERATIONS, MAX_SECONDS
from agents.planning.lower_bound import LowerBound
from agents.planning.plan import Plan
from agents.planning.transitions import Node, first_branches, make_transitions
from agents.planning.upper_bound import UpperBound
from pomdp_gym._checks import whole_number
from pomdp_gym.model import POMDP, need_table

DEFAULT_SECONDS = 10.0
PRECISION = 1e-5  # the relative gap at which a model counts as solved
MAX_DEPTH = 1000
MAX_PATH_ENTRIES = 2**24  # 200 MB of beliefs along one trial
MAX_SWEEP_WORK = 2 * 10**9  # products spent on the first bounds, which settle slowly at a discount near 1
EXPLORATION = 0.05
POLICY_TRIALS = 10  # in an iteration; beside one HSVI trial, which is much longer than each


def solve(
    model: POMDP,
    seconds: float | None = None,
    iterations: int | None = None,
    seed: int = 0,
    progress: Callable[[int, float, float], None] | None = None,
) -> Plan:
    """Bound the best infinite-horizon return of `model`, and find a policy near the lower bound.

    Stops when the bounds meet, after `seconds`, or after `iterations`, whichever comes first; with neither
    limit, after 10 seconds. With `iterations` alone, the same `seed` gives the same plan.
    `progress(iterations, lower, upper)` is called at the start and after each iteration.
    """
    seconds, limit = checked_limits(model, seconds, iterations)
    seed = whole_number("seed", seed, least=0)
    _compile()
    search, done = Search(model, seconds, seed), 0
    while True:
        lower, upper = search.bounds()
        if progress is not None:
            progress(done, lower, upper)
        if done >= limit or search.is_late() or upper - lower <= search.tolerance(lower, upper):
            return Plan(ExactBelief(model), lower, upper, done, *search.lower.policy())
        search.close_gap((upper - lower) / 2)
        for _ in range(POLICY_TRIALS):
            search.follow_policy()
        done += 1


def checked_limits(model: POMDP, seconds: float | None, iterations: int | None) -> tuple[float, float]:
    """The limits on time and iterations, infinite for none. Refuses what cannot be planned."""
    need_table(model, "the offline planner")
    if model.discount == 1:
        raise ValueError("the discount is 1; planning needs a discount below 1, such as discount=0.99")
    if seconds is not None and not (
        isinstance(seconds, int | float | np.number) and 0 < seconds <= MAX_SECONDS
    ):
        raise ValueError(f"seconds is {seconds!r}; it should be a positive number, at most {MAX_SECONDS:,}")
    if seconds is None:
        seconds = DEFAULT_SECONDS if iterations is None else math.inf
    return seconds, math.inf if iterations is None else whole_number(
        "iterations", iterations, most=MAX_ITERATIONS
    )


class Search:
    """Each trial walks down from the start, then backs up the beliefs that it met, last first."""

    def __init__(self, model: POMDP, seconds: float, seed: int) -> None:
        began = time.perf_counter()
        self.deadline, self.rng = began + seconds, np.random.default_rng(seed)
        self.transitions, self.first = make_transitions(model), first_branches(model)
        self.lower, self.upper = LowerBound(self.transitions, self.first), UpperBound(self.transitions)
        # The smallest reward, since the largest may be a penalty that no good policy ever pays.
        sizes = np.abs(self.transitions.reward)
        self.unit = float(sizes[sizes > 0].min()) if sizes.any() else 1.0
        # Both bounds are valid after any number of sweeps, so these may stop early.
        unsettled: list[LowerBound | UpperBound] = [self.lower, self.upper]
        work = len(self.transitions.arrival) * model.n_actions + 10_000  # with the cost of the calls
        for _ in range(max(MAX_SWEEP_WORK // work, 100)):
            unsettled = [bound for bound in unsettled if bound.sweep(self.unit) > PRECISION]
            if not unsettled or time.perf_counter() > began + seconds / 3:
                break

    def bounds(self) -> tuple[float, float]:
        lower, upper = float(self.lower.values(self.first).sum()), float(self.upper.values(self.first).sum())
        return lower, max(lower, upper)  # bounds that have met can cross by a rounding error

    def tolerance(self, lower: float, upper: float) -> float:
        return PRECISION * max(abs(lower), abs(upper), PRECISION * self.unit)

    def is_late(self) -> bool:
        return time.perf_counter() > self.deadline

    def close_gap(self, target: float) -> None:
        """HSVI's trial: the action with the best upper bound, the observation with the most gap left."""
        branches, path = self.first, _Path()
        uppers = self.upper.values(branches)
        while len(uppers) and path.has_room() and not self.is_late():
            excess = uppers - self.lower.values(branches) - target * branches.probability
            if excess.max() <= 0:
                break
            node = path.add(self.transitions.expand(branches.belief(excess.argmax())))
            action, uppers = self.upper.backup(node)
            branches, uppers = node.branches.of(action), uppers[node.branches.action == action]
            target /= max(self.transitions.discount, 1e-9)
        while path.nodes and not self.is_late():
            node = path.nodes.pop()
            self.lower.backup(node)
            self.upper.backup(node)

    def follow_policy(self) -> None:
        """Play the current policy, with a little exploration, and improve it on the beliefs that it meets."""
        branches, path, rng = self.first, _Path(), self.rng
        # With this length, beliefs are met in proportion to their weight in the discounted return.
        for _ in range(rng.geometric(1 - self.transitions.discount)):
            if not len(branches.probability) or not path.has_room() or self.is_late():
                break
            cumulative = branches.probability.cumsum()
            belief = branches.belief(cumulative.searchsorted(rng.random() * cumulative[-1]))
            node = path.add(self.transitions.expand(belief))
            explore = rng.random() < EXPLORATION
            action = rng.integers(len(node.rewards)) if explore else self.lower.action(belief)
            branches = node.branches.of(int(action))
        while path.nodes and not self.is_late():
            self.lower.backup(path.nodes.pop())


class _Path:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.entries = 0

    def add(self, node: Node) -> Node:
        self.nodes.append(node)
        self.entries += len(node.branches.states)
        return node

    def has_room(self) -> bool:
        return len(self.nodes) < MAX_DEPTH and self.entries < MAX_PATH_ENTRIES


@cache
def _compile() -> None:
    """Run every compiled function once, so that the first plan does not spend its time on compiling."""
    unseen_coin = POMDP.from_arrays([np.eye(2)] * 2, np.ones((2, 2, 1)), np.eye(2), [0.4, 0.6], discount=0.5)
    search = Search(unseen_coin, math.inf, 0)
    search.close_gap(0.01)
