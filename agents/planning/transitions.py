"""How beliefs follow from one another. Beliefs are sparse, so that cost follows their support."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pomdp_gym.compiling import njit
from pomdp_gym.model import POMDP

NEGLIGIBLE = 1e-30  # far below the rounding of a value, and keeps products clear of slow denormal numbers
TINY = 1e-300  # an arrival that was reached never has a mass of 0, even after an underflow


class Belief(NamedTuple):
    states: np.ndarray
    weights: np.ndarray


class Branches(NamedTuple):
    """Several beliefs end to end. Each is unnormalized: its weights sum to its probability."""

    offsets: np.ndarray
    states: np.ndarray
    weights: np.ndarray
    probability: np.ndarray
    action: np.ndarray
    observation: np.ndarray

    def belief(self, branch: int) -> Belief:
        span = slice(self.offsets[branch], self.offsets[branch + 1])
        return Belief(self.states[span], self.weights[span] / self.probability[branch])

    def of(self, action: int) -> Branches:
        """The branches of one action."""
        first, last = self.action.searchsorted((action, action + 1))
        labels = self.probability[first:last], self.action[first:last], self.observation[first:last]
        return Branches(self.offsets[first : last + 1], self.states, self.weights, *labels)


class Node(NamedTuple):
    """A belief, the reward of each action there, and a branch for each (action, observation) that goes on."""

    belief: Belief
    rewards: np.ndarray
    branches: Branches

    def action_values(self, branch_values: np.ndarray, discount: float) -> np.ndarray:
        """Q(b, a) = r(b, a) + γ Σ_o Pr(o | b, a) V(b'), from the terms of that sum."""
        return self.rewards + discount * np.bincount(self.branches.action, branch_values, len(self.rewards))


class Transitions(NamedTuple):
    """The outcomes that do not end the episode, in rows `action * S + state`, sorted by observation.

    An arrival is a distinct (action, observation, next state), and its group is `action * O + observation`.
    """

    discount: float
    n_observations: int
    reward: np.ndarray  # [A, S]
    offsets: np.ndarray
    next_state: np.ndarray
    observation: np.ndarray
    probability: np.ndarray
    arrival: np.ndarray
    arrival_group: np.ndarray
    arrival_state: np.ndarray
    mass: np.ndarray  # scratch, an entry for each arrival, all zero between calls

    def expand(self, belief: Belief) -> Node:
        rewards, branches = _expand(self, *belief)
        return Node(belief, rewards, Branches(*branches))


def make_transitions(model: POMDP) -> Transitions:
    of, n_states = model.outcomes, model.n_states
    kept = np.lexsort((of.observation, of.state, of.action))
    kept = kept[~of.terminal[kept]]
    action = of.action[kept].astype(np.int64)
    group = action * model.n_observations + of.observation[kept]
    arrivals, arrival = np.unique(group * n_states + of.next_state[kept], return_inverse=True)
    rows = action * n_states + of.state[kept]
    # Unsigned indices spare compiled code its test for negative ones.
    return Transitions(
        model.discount,
        model.n_observations,
        model.expected_reward.T.copy(),
        np.searchsorted(rows, np.arange(model.n_actions * n_states + 1)).astype(np.uint32),
        of.next_state[kept].astype(np.uint32),
        of.observation[kept].astype(np.uint32),
        of.probability[kept],
        arrival.astype(np.uint32),
        (arrivals // n_states).astype(np.uint32),
        (arrivals % n_states).astype(np.uint32),
        np.zeros(len(arrivals)),
    )


def first_branches(model: POMDP) -> Branches:
    """The beliefs after a reset: one for each observation that it can show."""
    order = np.argsort(model.start_outcomes[1], kind="stable")
    state, observation, weight = (column[order] for column in model.start_outcomes)
    seen, firsts = np.unique(observation, return_index=True)
    offsets, probability = np.append(firsts, len(state)), np.add.reduceat(weight, firsts)
    return Branches(offsets, state.astype(np.uint32), weight, probability, np.zeros_like(seen), seen)


@njit(cache=True)
def _expand(transitions: Transitions, states: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, tuple]:
    _, n_observations, reward, rows, _, _, p, arrivals, arrival_group, arrival_state, mass = transitions
    n_actions, n_states = reward.shape
    rewards, reached, count = np.zeros(n_actions), np.empty(len(mass) + 1, np.uint32), np.uint64(0)
    for action in range(n_actions):
        for i in range(len(states)):
            weight, row = weights[i], action * n_states + states[i]
            rewards[action] += weight * reward[action, states[i]]
            for k in range(rows[row], rows[row + 1]):
                # No branch here: it could not be predicted, and would triple the time.
                arrival = reached[count] = arrivals[k]
                count += np.uint64(mass[arrival] == 0)
                mass[arrival] += max(weight * p[k], TINY)
    # A counting sort by group.
    sizes = np.zeros(n_actions * n_observations, np.int64)
    for arrival in reached[:count]:
        sizes[arrival_group[arrival]] += mass[arrival] > NEGLIGIBLE
    groups, cursor, size = np.nonzero(sizes)[0], np.cumsum(sizes), sizes.sum()
    next_states, next_weights, probability = np.empty(size, np.uint32), np.empty(size), np.zeros(len(sizes))
    for arrival in reached[:count]:
        group, weight = arrival_group[arrival], mass[arrival]
        mass[arrival] = 0
        if weight > NEGLIGIBLE:
            place = cursor[group] = cursor[group] - 1
            next_states[place], next_weights[place] = arrival_state[arrival], weight
            probability[group] += weight
    offsets = np.append(cursor[groups], size)
    labels = (groups // n_observations, groups % n_observations)
    return rewards, (offsets, next_states, next_weights, probability[groups], *labels)
