"""The upper bound: the fast informed bound, lowered by sawtooth interpolation of backed-up beliefs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from agents.planning.transitions import Branches, Node, Transitions
from pomdp_gym.compiling import njit

MAX_ENTRIES = 2**24  # 200 MB of stored beliefs


class Points(NamedTuple):
    """Beliefs with known bounds, in a linked list for each state: a point is listed under its likeliest.

    A point says nothing about a belief that rules out one of its states, so most lists are never read.
    """

    head: np.ndarray  # [S]; -1 ends a list
    link: np.ndarray
    drop: np.ndarray  # how far the point's bound lies below the plane through the corners
    offsets: np.ndarray
    states: np.ndarray
    inverse_weights: np.ndarray


class UpperBound:
    """`q`, `later` and `share` are for a horizon, as in `LowerBound`."""

    def __init__(
        self,
        transitions: Transitions,
        q: np.ndarray | None = None,
        later: UpperBound | None = None,
        share: float = 1.0,
    ) -> None:
        self.transitions, self.later, self.most = transitions, later, int(share * MAX_ENTRIES)
        n_actions, n_states = transitions.reward.shape
        if q is None:
            q = np.full((n_states, n_actions), max(transitions.reward.max(), 0) / (1 - transitions.discount))
        self.q, self.corners = q, q.max(axis=1)
        empty = np.zeros(1, np.int64), np.zeros(1), np.zeros(1, np.int64), np.zeros(1, np.uint32), np.zeros(1)
        self.points, self.count = Points(np.full(n_states, -1), *empty), 0
        self._dense = np.zeros(n_states)

    def sweep(self, unit: float) -> float:
        """One step toward the fast informed bound, before any backup. Returns as `LowerBound.sweep` does."""
        change = sweep_informed_bound(self.transitions, self.q, self.q, unit)
        self.corners = self.q.max(axis=1)
        return change

    def values(self, branches: Branches) -> np.ndarray:
        return _values(self.q, self.corners, self.points, self._dense, *branches[:3])

    def backup(self, node: Node) -> tuple[int, np.ndarray]:
        """Lower the bound at this belief. Returns the most promising action and each branch's bound."""
        values = (self.later or self).values(node.branches)
        q = node.action_values(values, self.transitions.discount)
        action, (states, weights) = int(q.argmax()), node.belief
        offsets = np.array([0, len(states)])
        (current,) = _values(self.q, self.corners, self.points, self._dense, offsets, states, weights)
        if q[action] < current - 1e-9 * abs(current) and self._make_room(len(states)):
            order = np.argsort(-weights, kind="stable")  # the likeliest states end an interpolation soonest
            drop = (self.corners[states] * weights).sum() - q[action]
            _add_point(self.points, self.count, self._dense, states[order], weights[order], drop)
            self.count += 1
        return action, values

    def _make_room(self, size: int) -> bool:
        head, link, drop, offsets, states, inverse_weights = self.points
        needed = offsets[self.count] + size
        if needed > self.most:
            return False
        if self.count + 2 > len(offsets):
            link, drop, offsets = (np.resize(array, 2 * self.count + 2) for array in (link, drop, offsets))
        if needed > len(states):
            length = min(2 * needed, self.most)
            states, inverse_weights = np.resize(states, length), np.resize(inverse_weights, length)
        self.points = Points(head, link, drop, offsets, states, inverse_weights)
        return True


@njit(cache=True)
def _values(
    q: np.ndarray,
    corners: np.ndarray,
    points: Points,
    dense: np.ndarray,
    offsets: np.ndarray,
    states: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """By convexity, V(b) ≤ corners · b − drop(p) × min_s b(s) / p(s) for each point p."""
    values, informed = np.empty(len(offsets) - 1), np.empty(q.shape[1])
    for branch in range(len(values)):
        support = states[offsets[branch] : offsets[branch + 1]]
        plane, informed[:] = 0.0, 0.0
        for i, state in enumerate(support):
            weight = dense[state] = weights[offsets[branch] + i]
            plane += weight * corners[state]
            for action in range(len(informed)):
                informed[action] += weight * q[state, action]
        best = plane - informed.max()
        for state in support:
            point = points.head[state]
            while point >= 0:
                drop, share = points.drop[point], np.inf
                for k in range(points.offsets[point], points.offsets[point + 1]):
                    share = min(share, dense[points.states[k]] * points.inverse_weights[k])
                    if share * drop <= best:
                        break
                best = max(best, share * drop)
                point = points.link[point]
        values[branch] = plane - best
        for state in support:
            dense[state] = 0.0
    return values


@njit(cache=True)
def _add_point(
    points: Points, new: int, dense: np.ndarray, states: np.ndarray, weights: np.ndarray, drop: float
) -> None:
    """Store a point, and unlink those of its list that it makes redundant."""
    first = points.offsets[new]
    points.offsets[new + 1], points.drop[new] = first + len(states), drop
    for i in range(len(states)):
        points.states[first + i], points.inverse_weights[first + i] = states[i], 1 / weights[i]
    previous, point = new, points.head[states[0]]
    points.link[new], points.head[states[0]] = point, new
    while point >= 0:
        for k in range(points.offsets[point], points.offsets[point + 1]):
            dense[points.states[k]] = 1 / points.inverse_weights[k]
        for i in range(len(states)):
            if dense[states[i]] * drop < points.drop[point] * weights[i]:
                previous = point
                break
        else:
            points.link[previous] = points.link[point]
        for k in range(points.offsets[point], points.offsets[point + 1]):
            dense[points.states[k]] = 0.0
        point = points.link[point]


@njit(cache=True)
def sweep_informed_bound(t: Transitions, q: np.ndarray, later: np.ndarray, unit: float) -> float:
    """Q(s, a) = r(s, a) + γ Σ_o max_a' Σ_s' Pr(s', o | s, a) Q(s', a'): the state is known one step late."""
    (n_actions, n_states), change = t.reward.shape, 0.0
    given_observation = np.zeros(n_actions)
    for state in range(n_states):
        for action in range(n_actions):
            row, future = action * n_states + state, 0.0
            end = t.offsets[row + 1]
            for k in range(t.offsets[row], end):
                for next_action in range(n_actions):
                    given_observation[next_action] += t.probability[k] * later[t.next_state[k], next_action]
                if k + 1 == end or t.observation[k + 1] != t.observation[k]:
                    best = -np.inf
                    for next_action in range(n_actions):
                        best = max(best, given_observation[next_action])
                        given_observation[next_action] = 0.0
                    future += best
            value = t.reward[action, state] + t.discount * future
            change = max(change, (q[state, action] - value) / max((1 - t.discount) * abs(value), unit))
            q[state, action] = value
    return change
