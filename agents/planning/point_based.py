"""Point-based value iteration for a model given as dense factors, such as a fitted one.

`solve` reads a list of outcomes, which for a dense model has an entry for every (s, a, s', o). Here the
transition and the observation stay apart, whole trials are compiled, and there is no upper bound.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pomdp_gym.compiling import njit

NEGLIGIBLE = 1e-3  # the probability below which a backup ignores a state or an observation
EXPLORATION = 0.05
MAX_VECTORS = 384

compiled = njit(cache=True, fastmath=True, error_model="numpy")


class DenseModel(NamedTuple):
    """Arrays of float32. What is missing from the total chance of the observations is that of an ending.

    The observations come in blocks of equal size. A block's `evidence` is a further factor in their chances,
    which depends on the state that was left, as a reward that is seen does. One block of ones is none.
    """

    transition: np.ndarray  # [A, S, S']
    observation: np.ndarray  # [A, O, S']
    reward: np.ndarray  # [A, S]
    discount: float
    evidence: np.ndarray  # [A, block, S]

    def going_on(self) -> np.ndarray:
        """[A, S, S']: the chance of each next state, with no ending."""
        n_actions, n_blocks, n_states = self.evidence.shape
        blocks = self.observation.reshape(n_actions, n_blocks, -1, n_states).sum(axis=2)
        return self.transition * (self.evidence.transpose(0, 2, 1) @ blocks)


class AlphaVectors(NamedTuple):
    """A policy: take the action of the column that is best for the belief."""

    vectors: np.ndarray  # [S, N]
    actions: np.ndarray  # [N]


def plan_along(
    model: DenseModel, walks: Sequence[np.ndarray], depth: int, rng: np.random.Generator
) -> AlphaVectors:
    """Back up each walk's beliefs [T, S], last first, and then those of `depth` steps of the policy so far.

    The walks lead the search to rewards that the first policies, which repeat one action, never meet.
    """
    n_actions, n_states = model.reward.shape
    blind = np.linalg.solve(np.eye(n_states) - model.discount * model.going_on(), model.reward[:, :, None])
    vectors, actions = (
        np.zeros((n_states, MAX_VECTORS + 2 * depth), np.float32),
        np.zeros(MAX_VECTORS + 2 * depth, np.int64),
    )
    vectors[:, :n_actions], actions[:n_actions] = blind[:, :, 0].T, np.arange(n_actions)
    count, used = n_actions, np.zeros(len(actions), np.int64)
    tolerance = 1e-4 * float(np.ptp(model.reward))
    for time, walk in enumerate(walks, 1):
        count = _back_up(model, walk[:depth], vectors, actions, count, used, time, tolerance)
        beliefs = _simulate(model, walk[0], vectors, actions, count, rng.random((depth, 3)))
        count = _back_up(model, beliefs, vectors, actions, count, used, time, tolerance)
        kept = np.flatnonzero(used[:count] > time - max(len(walks) // 3, 8))
        kept = kept[np.argsort(-used[kept], kind="stable")[:MAX_VECTORS]]
        count = len(kept)
        vectors[:, :count], actions[:count], used[:count] = vectors[:, kept], actions[kept], used[kept]
    return AlphaVectors(vectors[:, :count].copy(), actions[:count].copy())


@njit(cache=True, fastmath=True, inline="always")
def mix_rows(matrix: np.ndarray, rows: np.ndarray, weights: np.ndarray, n: int, out: np.ndarray) -> None:
    """out = Σ weights[i] * matrix[rows[i]] over i < n. Four rows a pass spare loads and stores of `out`."""
    for k in range(len(out)):
        out[k] = 0
    for i in range(0, n - 3, 4):
        r0, r1, r2, r3 = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
        w0, w1, w2, w3 = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for k in range(len(out)):
            out[k] += w0 * matrix[r0, k] + w1 * matrix[r1, k] + w2 * matrix[r2, k] + w3 * matrix[r3, k]
    for i in range(n - n % 4, n):
        r0, w0 = rows[i], weights[i]
        for k in range(len(out)):
            out[k] += w0 * matrix[r0, k]


@compiled
def _weigh(belief: np.ndarray, matrix: np.ndarray, least: float, out: np.ndarray, scratch: tuple) -> None:
    """out = belief @ matrix, over the states above `least`, whose weights are scaled to the whole mass."""
    rows, weights, _ = scratch
    n, total, kept = np.uint64(0), np.float32(0), np.float32(0)
    for k in range(len(belief)):
        total += belief[k]
    cut = np.float32(least) * total
    for k in range(len(belief)):
        rows[n] = k
        n += np.uint64(belief[k] > cut)
    for i in range(n):
        kept += belief[rows[i]]
    for i in range(n):
        weights[i] = belief[rows[i]] * (total / kept)
    mix_rows(matrix, rows, weights, int(np.int64(n)), out)


@compiled
def _scratch(n_states: int) -> tuple:
    return (
        np.empty(n_states + 1, np.uint32),
        np.empty(n_states + 1, np.float32),
        np.empty(n_states, np.float32),
    )


@compiled
def _best(belief: np.ndarray, vectors: np.ndarray, scores: np.ndarray, scratch: tuple) -> int:
    """The best of the first `len(scores)` columns. `scores` is left with their values."""
    _weigh(belief, vectors, NEGLIGIBLE / 4, scores, scratch)
    best, value = 0, scores[0]
    for k in range(len(scores)):
        if scores[k] > value:
            best, value = k, scores[k]
    return best


@compiled
def best_action(belief: np.ndarray, vectors: np.ndarray, actions: np.ndarray) -> int:
    return actions[_best(belief, vectors, np.empty(len(actions), np.float32), _scratch(len(belief)))]


@compiled
def best_actions(beliefs: np.ndarray, vectors: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """`best_action` for each row."""
    result = np.empty(len(beliefs), np.int64)
    for i in range(len(beliefs)):
        result[i] = best_action(beliefs[i], vectors, actions)
    return result


@compiled
def _look_ahead(
    model: DenseModel,
    belief: np.ndarray,
    action: int,
    block: int,
    least: float,
    out: np.ndarray,
    scratch: tuple,
) -> None:
    """The joint chances of a block's evidence and each next state."""
    weighed = scratch[2]
    for k in range(len(belief)):
        weighed[k] = belief[k] * model.evidence[action, block, k]
    _weigh(weighed, model.transition[action], least, out, scratch)


@compiled
def _simulate(
    model: DenseModel,
    first: np.ndarray,
    vectors: np.ndarray,
    actions: np.ndarray,
    count: int,
    uniforms: np.ndarray,
) -> np.ndarray:
    n_actions, n_observations, _ = model.observation.shape
    block_size = n_observations // model.evidence.shape[1]
    beliefs, belief = np.empty((len(uniforms), len(first)), np.float32), first.copy()
    ahead, scratch = np.empty_like(first), _scratch(len(first))
    for t in range(len(beliefs)):
        for k in range(len(belief)):
            beliefs[t, k] = belief[k]
        action = best_action(belief, vectors, actions[:count])
        if uniforms[t, 0] < EXPLORATION:
            action = int(uniforms[t, 1] * n_actions)
        left = uniforms[t, 2]
        for seen in range(n_observations):
            if seen % block_size == 0:
                _look_ahead(model, belief, action, seen // block_size, 1e-8, ahead, scratch)
            chance = _dot(ahead, model.observation[action, seen])
            left -= chance
            if left < 0:
                for k in range(len(belief)):
                    belief[k] = ahead[k] * model.observation[action, seen, k] / chance
                break
        else:
            return beliefs[: t + 1]
    return beliefs


@njit(cache=True, fastmath=True, inline="always")
def _dot(left: np.ndarray, right: np.ndarray) -> Any:
    total = np.float32(0)
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@compiled
def _back_up(
    model: DenseModel,
    beliefs: np.ndarray,
    vectors: np.ndarray,
    actions: np.ndarray,
    count: int,
    used: np.ndarray,
    time: int,
    tolerance: float,
) -> int:
    """Add a vector for each belief that one step of lookahead improves, and return the new count.

    `used` gets `time` for each vector that is the best at one of the beliefs, or one step after it.
    """
    transition, observation, reward, discount, evidence = model
    n_actions, n_observations, n_states = observation.shape
    block_size = n_observations // evidence.shape[1]
    ahead, joint, scratch = np.empty(n_states, np.float32), np.empty(n_states, np.float32), _scratch(n_states)
    all_scores, following = (
        np.empty(len(actions), np.float32),
        np.empty((n_actions, n_observations), np.int64),
    )
    for t in range(len(beliefs) - 1, -1, -1):
        belief, scores = beliefs[t], all_scores[:count]
        current = _best(belief, vectors, scores, scratch)
        best, best_value = 0, -1e30
        for action in range(n_actions):
            value = _dot(belief, reward[action])
            for seen in range(n_observations):
                if seen % block_size == 0:
                    _look_ahead(model, belief, action, seen // block_size, NEGLIGIBLE / 4, ahead, scratch)
                    fallback = _best(ahead, vectors, scores, scratch)
                    fallback_value = scores[fallback] / (ahead.sum() + np.float32(1e-30))
                chance = _dot(ahead, observation[action, seen])
                if chance > NEGLIGIBLE:
                    for k in range(n_states):
                        joint[k] = ahead[k] * observation[action, seen, k]
                    choice = following[action, seen] = _best(joint, vectors, scores, scratch)
                    value += discount * scores[choice]
                else:
                    following[action, seen] = fallback
                    value += discount * chance * fallback_value
            if value > best_value:
                best, best_value = action, value
        for k in range(n_states):
            ahead[k] = reward[best, k]
        for block in range(evidence.shape[1]):
            joint[:] = 0
            for seen in range(block * block_size, (block + 1) * block_size):
                choice = following[best, seen]
                used[choice] = time
                for k in range(n_states):
                    joint[k] += observation[best, seen, k] * vectors[k, choice]
            for k in range(n_states):
                ahead[k] += discount * evidence[best, block, k] * _dot(transition[best, k], joint)
        gain = 0.0
        for k in range(n_states):
            gain += belief[k] * (ahead[k] - vectors[k, current])
        if gain > tolerance:
            dominates = True
            for k in range(n_states):
                dominates &= ahead[k] >= vectors[k, current] - tolerance
            if not dominates:
                current, count = count, count + 1
            for k in range(n_states):
                vectors[k, current] = ahead[k]
            actions[current] = best
        used[current] = time
    return count
