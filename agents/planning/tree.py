"""A tree of beliefs, grown best first between a lower and an upper bound on each value, as in AEMS."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pomdp_gym.compiling import njit
from pomdp_gym.generative import Lookahead

MAX_BYTES = 2**28  # of the beliefs and the tree of one search
OVERHEAD = 500  # the bytes of an expansion's own Python objects

# A belief's children are its actions, and an action's children are the beliefs that can follow it.
VERTEX = np.dtype(
    [(name, np.int32) for name in ("parent", "first", "count", "action", "expansion", "row")]
    + [(name, float) for name in ("lower", "upper", "probability", "reward")]
)


class Expansion(NamedTuple):
    ahead: Lookahead
    simulations: int
    n_bytes: int  # that its beliefs take


# From a belief, the steps left, and the probability of the observations that lead to that belief.
Expander = Callable[[Any, int, float], Expansion]


def search(
    expand: Expander, belief: Any, allowed: np.ndarray, discount: float, steps_left: int, simulations: int
) -> tuple[int, int]:
    """The allowed action with the best lower bound, and the number of simulations that were run."""
    tree, size = np.zeros(256, VERTEX), 1
    beliefs: list[Any] = []  # of each expansion
    leaf, left, reach = 0, steps_left, 1.0
    done = held = 0
    while True:
        ahead, cost, n_bytes = expand(belief, left, reach)
        done, held = done + max(cost, 1), held + n_bytes + OVERHEAD
        rewards = ahead.rewards if leaf else np.where(allowed, ahead.rewards, -np.inf)
        if (needed := size + len(rewards) + len(ahead.actions)) > len(tree):
            tree = np.append(tree, np.zeros(needed, VERTEX))
        branches = ahead.actions, ahead.probabilities, ahead.lower, ahead.upper
        size = _attach(tree, size, leaf, len(beliefs), discount, left == 1, rewards, *branches)
        beliefs.append(ahead.beliefs)
        leaf, depth, reach, expansion, row = _select(tree)
        if not leaf or done >= simulations or held + 4 * tree.nbytes > MAX_BYTES:  # room for the tree to grow
            break
        belief, left = beliefs[expansion][row], steps_left - depth
    actions = tree[1 : 1 + tree["count"][0]]
    if not len(actions):
        return int(allowed.argmax()), done
    return int(actions["action"][np.lexsort((-actions["upper"], -actions["lower"]))[0]]), done


@njit(cache=True)
def _attach(
    tree: Any,
    size: int,
    leaf: int,
    expansion: int,
    discount: float,
    is_last: bool,
    rewards: np.ndarray,
    actions: np.ndarray,
    probabilities: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
) -> int:
    """Hang an expansion under `leaf`, back its values up to the root, and return the tree's new size."""
    taken = np.flatnonzero(rewards > -np.inf)
    tree[leaf].first, tree[leaf].count = size, len(taken)
    edge, size, row = size, size + len(taken), 0
    for action in taken:
        tree[edge].parent, tree[edge].action, tree[edge].reward = leaf, action, rewards[action]
        tree[edge].first = size
        while row < len(actions) and actions[row] <= action:
            if actions[row] == action and not is_last:
                child = tree[size]
                child.parent, child.expansion, child.row = edge, expansion, row
                child.probability, child.lower, child.upper = probabilities[row], lower[row], upper[row]
                size += 1
            row += 1
        tree[edge].count = size - tree[edge].first
        _back_up_action(tree, edge, discount)
        edge += 1
    _back_up_belief(tree, leaf)
    while leaf:
        edge = tree[leaf].parent
        leaf = tree[edge].parent
        _back_up_action(tree, edge, discount)
        _back_up_belief(tree, leaf)
    return size


@njit(cache=True)
def _back_up_action(tree: Any, edge: int, discount: float) -> None:
    """Q(b, a) = r(b, a) + γ Σ_o Pr(o | b, a) V(b'), for both bounds."""
    own = tree[edge]
    own.lower = own.upper = own.reward
    for i in range(own.first, own.first + own.count):
        own.lower += discount * tree[i].probability * tree[i].lower
        own.upper += discount * tree[i].probability * tree[i].upper


@njit(cache=True)
def _back_up_belief(tree: Any, vertex: int) -> None:
    own = tree[vertex]
    own.lower = own.upper = -np.inf if own.count else 0.0
    for i in range(own.first, own.first + own.count):
        own.lower, own.upper = max(own.lower, tree[i].lower), max(own.upper, tree[i].upper)


@njit(cache=True)
def _select(tree: Any) -> tuple[int, int, float, int, int]:
    """Follow the action with the best upper bound, and the observation with the widest weighted gap.

    Returns a leaf, its depth, its probability and where its belief lies. The leaf is 0 if no gap is left.
    """
    vertex, depth, reach = 0, 0, 1.0
    while tree[vertex].count:
        edge = first = tree[vertex].first
        for i in range(first, first + tree[vertex].count):
            if tree[i].upper > tree[edge].upper:
                edge = i
        vertex, widest = 0, 0.0
        for i in range(tree[edge].first, tree[edge].first + tree[edge].count):
            gap = tree[i].probability * (tree[i].upper - tree[i].lower)
            if gap > widest:
                vertex, widest = i, gap
        if not vertex:
            break
        depth, reach = depth + 1, reach * tree[vertex].probability
    return vertex, depth, reach, tree[vertex].expansion, tree[vertex].row
