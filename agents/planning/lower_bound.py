"""The lower bound: the best of a set of α-vectors, each at most the value of some policy in every state."""

from __future__ import annotations

import numpy as np

from agents.planning.transitions import Belief, Branches, Node, Transitions
from pomdp_gym.compiling import njit

MAX_ENTRIES = 2**25  # 256 MB of vectors
MIN_WITNESSES, MAX_WITNESSES = 300, 10_000


class LowerBound:
    """Starts from the policies that repeat one action, and improves by point-based backups.

    A backup costs in proportion to the number of vectors. So now and then only those are kept that are best
    at the start or at a witness: a belief that was backed up lately.

    With a horizon, each step has a bound of its own. It starts from `vectors`, is backed up from the `later`
    step's, and takes a `share` of the memory.
    """

    def __init__(
        self,
        transitions: Transitions,
        first: Branches,
        vectors: np.ndarray | None = None,
        later: LowerBound | None = None,
        share: float = 1.0,
    ) -> None:
        self.transitions, self.later, self.share = transitions, later, share
        n_actions, n_states = transitions.reward.shape
        if vectors is None:
            floors = transitions.reward.min(axis=1, initial=0) / (1 - transitions.discount)
            vectors = np.tile(floors, (n_states, 1))
        self.vectors = vectors  # a column each, so that scoring is vectorized
        self.actions = np.arange(n_actions)
        self.count, self.backups = n_actions, 0
        self.first = first
        self.witnesses: dict[int, Belief] = {}  # oldest first

    def sweep(self, unit: float) -> float:
        """One step of value iteration on the first vectors, before any backup.

        Returns the largest change of an entry, relative to its own reward for a step, or to `unit` if larger.
        """
        return sweep_blind_policies(self.transitions, self.vectors, self.vectors, unit)

    def values(self, branches: Branches) -> np.ndarray:
        return best_vectors(self.vectors, self.count, *branches[:3])[1]

    def action(self, belief: Belief) -> int:
        return self.actions[self._best(belief)[0]]

    def policy(self) -> tuple[np.ndarray, np.ndarray]:
        """The vectors [S, K] and their actions [K]."""
        return self.vectors[:, : self.count].copy(), self.actions[: self.count].copy()

    def backup(self, node: Node) -> None:
        """Add the best vector for this belief that one step of lookahead gives, if it is an improvement."""
        self.backups += 1
        self._remember(node.belief)
        if self.count == len(self.actions):
            self._prune()
        later = self.later or self
        current, value = self._best(node.belief)
        best, values = best_vectors(later.vectors, later.count, *node.branches[:3])
        q = node.action_values(values, self.transitions.discount)
        action = int(q.argmax())
        if q[action] > value + 1e-9 * abs(value):
            # Any vector is valid after an observation that cannot follow this belief.
            following = np.full(
                self.transitions.n_observations, current if later is self else later._best(node.belief)[0]
            )
            taken = node.branches.action == action
            following[node.branches.observation[taken]] = best[taken]
            self.count = _append_vector(
                self.transitions, self.vectors, self.actions, self.count, action, later.vectors, following
            )

    def _best(self, belief: Belief) -> tuple[int, float]:
        best, values = best_vectors(self.vectors, self.count, np.array([0, len(belief.states)]), *belief)
        return best[0], values[0]

    def _remember(self, belief: Belief) -> None:
        key = hash((belief.states.tobytes(), belief.weights.astype(np.float32).tobytes()))
        self.witnesses.pop(key, None)
        self.witnesses[key] = Belief(belief.states.copy(), belief.weights)  # a view would pin its whole node
        if len(self.witnesses) > 2 * MAX_WITNESSES:
            self._forget()

    def _forget(self) -> None:
        # A slowly growing budget of nonzero entries: sparse beliefs are cheap, and their models need many.
        sizes = np.cumsum([len(belief.states) for belief in reversed(self.witnesses.values())])
        affordable = sizes.searchsorted(50_000 + 500 * self.backups**0.5)
        kept = np.clip(affordable, MIN_WITNESSES, MAX_WITNESSES)
        self.witnesses = dict(list(self.witnesses.items())[-kept:])

    def _prune(self) -> None:
        self._forget()
        states, weights = zip(*reversed(self.witnesses.values()), strict=True)
        packed = np.cumsum([0, *map(len, states)]), np.concatenate(states), np.concatenate(weights)
        winners = [best_vectors(self.vectors, self.count, *at)[0] for at in (self.first[:3], packed)]
        kept, rank = np.unique(np.concatenate(winners), return_index=True)
        most = max(int(self.share * MAX_ENTRIES) // len(self.vectors), 4)
        kept = np.sort(kept[rank.argsort()[: most * 3 // 4]])
        self.count = len(kept)
        columns = np.resize(kept, min(self.count + max(self.count // 3, 32), most))
        self.vectors, self.actions = self.vectors.take(columns, axis=1), self.actions[columns]


@njit(cache=True, fastmath={"contract"})
def best_vectors(
    vectors: np.ndarray, count: int, offsets: np.ndarray, states: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each sparse belief, the best of the first `count` columns of `vectors`, and its value."""
    n = len(offsets) - 1
    best, values, scores = np.empty(n, np.int64), np.empty(n), np.empty(count)
    for branch in range(n):
        scores[:] = 0.0
        i, end = offsets[branch], offsets[branch + 1]
        while i + 4 <= end:  # the planner's hot loop: four states a pass spare loads and stores of scores
            s0, s1, s2, s3 = states[i], states[i + 1], states[i + 2], states[i + 3]
            w0, w1, w2, w3 = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
            for k in range(count):
                scores[k] += (
                    w0 * vectors[s0, k] + w1 * vectors[s1, k] + w2 * vectors[s2, k] + w3 * vectors[s3, k]
                )
            i += 4
        for j in range(i, end):
            s0, w0 = states[j], weights[j]
            for k in range(count):
                scores[k] += w0 * vectors[s0, k]
        top = 0
        value = scores[0]
        for k in range(count):
            if scores[k] > value:
                top, value = k, scores[k]
        best[branch], values[branch] = top, value
    return best, values


@njit(cache=True)
def _append_vector(
    t: Transitions,
    vectors: np.ndarray,
    actions: np.ndarray,
    count: int,
    action: int,
    later: np.ndarray,
    following: np.ndarray,
) -> int:
    """Append α(s) = r(s, a) + γ Σ Pr(s', o | s, a) α_o(s'), drop what it dominates, and return the count."""
    n_states = len(vectors)
    new = np.empty(n_states)
    for state in range(n_states):
        row, future = action * n_states + state, 0.0
        for k in range(t.offsets[row], t.offsets[row + 1]):
            future += t.probability[k] * later[t.next_state[k], following[t.observation[k]]]
        new[state] = t.reward[action, state] + t.discount * future
    for k in range(count - 1, -1, -1):
        for state in range(n_states):
            if vectors[state, k] > new[state]:
                break
        else:
            count -= 1
            for state in range(n_states):
                vectors[state, k] = vectors[state, count]
            actions[k] = actions[count]
    for state in range(n_states):
        vectors[state, count] = new[state]
    actions[count] = action
    return count + 1


@njit(cache=True)
def sweep_blind_policies(t: Transitions, vectors: np.ndarray, later: np.ndarray, unit: float) -> float:
    (n_actions, n_states), change = t.reward.shape, 0.0
    for action in range(n_actions):
        for state in range(n_states):
            row, future = action * n_states + state, 0.0
            for k in range(t.offsets[row], t.offsets[row + 1]):
                future += t.probability[k] * later[t.next_state[k], action]
            value = t.reward[action, state] + t.discount * future
            change = max(change, (value - vectors[state, action]) / max((1 - t.discount) * abs(value), unit))
            vectors[state, action] = value
    return change
