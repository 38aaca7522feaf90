"""The anytime search that chooses where to improve the two bounds."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable
from functools import cache
from typing import overload

import numpy as np

from agents.planning.belief import ExactBelief
from agents.planning.limits import MAX_ITERATIONS, MAX_SECONDS
from agents.planning.lower_bound import MAX_ENTRIES, LowerBound
from agents.planning.online import OnlinePlanner
from agents.planning.plan import Plan
from agents.planning.returns import counted_steps
from agents.planning.stages import Stage, make_stages
from agents.planning.transitions import Node, first_branches, make_transitions
from agents.planning.upper_bound import UpperBound
from pomdp_gym._checks import whole_number
from pomdp_gym.env import Model
from pomdp_gym.generative import GenerativePOMDP
from pomdp_gym.model import POMDP, need_table

Progress = Callable[[int, float, float], None]

DEFAULT_SECONDS = 10.0
PRECISION = 1e-5  # the relative gap at which a model counts as solved
HORIZON_PRECISION = 1e-9  # with a horizon, the bounds can meet exactly
MAX_DEPTH = 1000
MAX_PATH_ENTRIES = 2**24  # 200 MB of beliefs along one trial
MAX_SWEEP_WORK = 2 * 10**9  # products spent on the first bounds, which settle slowly at a discount near 1
EXPLORATION = 0.05
POLICY_TRIALS = 10  # in an iteration; beside one HSVI trial, which is much longer than each


@overload
def solve(  # type: ignore[overload-overlap]
    model: POMDP,
    seconds: float | None = ...,
    iterations: int | None = ...,
    seed: int = ...,
    progress: Progress | None = ...,
    horizon: int | None = ...,
) -> Plan: ...
@overload
def solve(model: GenerativePOMDP, *, seed: int = ..., horizon: int | None = ...) -> OnlinePlanner: ...
def solve(
    model: Model,
    seconds: float | None = None,
    iterations: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    horizon: int | None = None,
) -> Plan | OnlinePlanner:
    """Bound the best return of `model` in `horizon` steps, or without a limit, and find a policy near it.

    Stops when the bounds meet, after `seconds`, or after `iterations`, whichever comes first; with neither
    limit, after 10 seconds. With `iterations` alone, the same `seed` gives the same plan.
    `progress(iterations, lower, upper)` is called at the start and after each iteration.
    A model without a table gets an `OnlinePlanner` instead, with a warning.
    """
    if isinstance(model, GenerativePOMDP) and not isinstance(model, POMDP):
        planner = OnlinePlanner(model, seed=seed, horizon=horizon)
        warnings.warn(
            f"{type(model).__name__} has no table, so solve returns an OnlinePlanner, which searches before "
            "each action; it has no bounds, and takes no seconds or iterations",
            stacklevel=2,
        )
        return planner
    seconds, limit = checked_limits(model, seconds, iterations, horizon)
    seed = whole_number("seed", seed, least=0)
    _compile()
    search, done = Search(model, seconds, seed, horizon), 0
    while True:
        lower, upper = search.bounds()
        if progress is not None:
            progress(done, lower, upper)
        if done >= limit or search.is_late() or upper - lower <= search.tolerance(lower, upper):
            first, *later = (bound.policy() for bound, _ in search.stages[: search.steps])
            return Plan(ExactBelief(model), lower, upper, done, *first, horizon, tuple(later))
        search.close_gap((upper - lower) / 2)
        for _ in range(POLICY_TRIALS):
            search.follow_policy()
        done += 1


def checked_limits(
    model: POMDP, seconds: float | None, iterations: int | None, horizon: int | None = None
) -> tuple[float, float]:
    """The limits on time and iterations, infinite for none. Refuses what cannot be planned."""
    need_table(model, "the offline planner")
    if horizon is None and model.discount == 1:
        raise ValueError(
            "the discount is 1; planning needs a horizon, or a discount below 1 such as discount=0.99"
        )
    if horizon is not None and counted_steps(horizon, model.discount) > longest_horizon(model):
        raise ValueError(
            f"horizon is {horizon:,}; for a model of this size the limit is {longest_horizon(model):,}, "
            "so plan without one, or with an OnlinePlanner"
        )
    if seconds is not None and not (
        isinstance(seconds, int | float | np.number) and 0 < seconds <= MAX_SECONDS
    ):
        raise ValueError(f"seconds is {seconds!r}; it should be a positive number, at most {MAX_SECONDS:,}")
    if seconds is None:
        seconds = DEFAULT_SECONDS if iterations is None else math.inf
    return seconds, math.inf if iterations is None else whole_number(
        "iterations", iterations, most=MAX_ITERATIONS
    )


def longest_horizon(model: POMDP) -> int:
    """Each step has bounds of its own, which start with a number for each state and action."""
    return min(MAX_DEPTH, MAX_ENTRIES // (model.n_states * model.n_actions))


class Search:
    """Each trial walks down from the start, then backs up the beliefs that it met, last first.

    With a horizon, each step has its own stage of bounds. Without one, a single stage serves for all.
    """

    def __init__(self, model: POMDP, seconds: float, seed: int, horizon: int | None = None) -> None:
        began = time.perf_counter()
        self.deadline, self.rng = began + seconds, np.random.default_rng(seed)
        self.transitions, self.first = make_transitions(model), first_branches(model)
        # The smallest reward, since the largest may be a penalty that no good policy ever pays.
        sizes = np.abs(self.transitions.reward)
        self.unit = float(sizes[sizes > 0].min()) if sizes.any() else 1.0
        self.steps = None if horizon is None else counted_steps(horizon, model.discount)
        if self.steps is not None:
            self.stages = make_stages(self.transitions, self.first, self.steps)
            return
        self.stages = [(LowerBound(self.transitions, self.first), UpperBound(self.transitions))]
        # Both bounds are valid after any number of sweeps, so these may stop early.
        unsettled: list[LowerBound | UpperBound] = [*self.stages[0]]
        work = len(self.transitions.arrival) * model.n_actions + 10_000  # with the cost of the calls
        for _ in range(max(MAX_SWEEP_WORK // work, 100)):
            unsettled = [bound for bound in unsettled if bound.sweep(self.unit) > PRECISION]
            if not unsettled or time.perf_counter() > began + seconds / 3:
                break

    def bounds(self) -> tuple[float, float]:
        lower, upper = (float(bound.values(self.first).sum()) for bound in self.stages[0])
        return lower, max(lower, upper)  # bounds that have met can cross by a rounding error

    def tolerance(self, lower: float, upper: float) -> float:
        precision = PRECISION if self.steps is None else HORIZON_PRECISION
        return precision * max(abs(lower), abs(upper), PRECISION * self.unit)

    def is_late(self) -> bool:
        return time.perf_counter() > self.deadline

    def close_gap(self, target: float) -> None:
        """HSVI's trial: the action with the best upper bound, the observation with the most gap left."""
        branches, path = self.first, _Path()
        uppers = self._after(path)[1].values(branches)
        while len(uppers) and path.has_room() and not self.is_late():
            lower, upper = self._after(path)
            excess = uppers - lower.values(branches) - target * branches.probability
            if excess.max() <= 0:
                break
            node = path.add(self.transitions.expand(branches.belief(excess.argmax())))
            action, uppers = upper.backup(node)
            branches, uppers = node.branches.of(action), uppers[node.branches.action == action]
            target /= max(self.transitions.discount, 1e-9)
        while path.nodes and not self.is_late():
            node = path.nodes.pop()
            for bound in self._after(path):
                bound.backup(node)

    def follow_policy(self) -> None:
        """Play the current policy, with a little exploration, and improve it on the beliefs that it meets."""
        branches, path, rng = self.first, _Path(), self.rng
        # With a geometric length, beliefs are met in proportion to their weight in the discounted return.
        for _ in range(self.steps or rng.geometric(1 - self.transitions.discount)):
            if not len(branches.probability) or not path.has_room() or self.is_late():
                break
            cumulative = branches.probability.cumsum()
            belief = branches.belief(cumulative.searchsorted(rng.random() * cumulative[-1]))
            lower, _ = self._after(path)
            node = path.add(self.transitions.expand(belief))
            explore = rng.random() < EXPLORATION
            action = rng.integers(len(node.rewards)) if explore else lower.action(belief)
            branches = node.branches.of(int(action))
        while path.nodes and not self.is_late():
            node = path.nodes.pop()
            self._after(path)[0].backup(node)

    def _after(self, path: _Path) -> Stage:
        return self.stages[0 if self.steps is None else len(path.nodes)]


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
