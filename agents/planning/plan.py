"""What the planner returns: two bounds, and a policy that is an agent."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from agents.planning.lower_bound import best_vectors
from agents.planning.transitions import Branches
from pomdp_gym.compiling import njit
from pomdp_gym.model import POMDP, Outcomes

Beliefs = tuple[np.ndarray, np.ndarray, np.ndarray]  # sparse and end to end: offsets, states, weights


class PlanState(NamedTuple):
    """Each env's belief, and the action taken from it. After another action, `_replace(actions=...)`."""

    beliefs: Beliefs
    actions: np.ndarray


@dataclass(frozen=True, eq=False)
class Plan:
    """`lower` and `upper` bound the best infinite-horizon return from the start.

    The policy takes the action of the α-vector that is best for its belief.
    """

    model: POMDP = field(repr=False)
    lower: float
    upper: float
    iterations: int
    vectors: np.ndarray = field(repr=False)  # [S, K]
    actions: np.ndarray = field(repr=False)  # [K]
    first: Branches = field(repr=False)

    def predict(
        self,
        observation: ArrayLike,
        state: PlanState | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, PlanState]:
        """SB3's `predict`, on one observation or a batch. Pass the state back: it holds the belief.

        Takes the env's own observations, or those of `BeliefObservation`. The policy is always deterministic.
        """
        given = np.asarray(observation)
        if given.dtype.kind == "f" and given.ndim in (1, 2) and given.shape[-1] == self.model.n_states:
            beliefs, shape = _sparse(np.atleast_2d(given)), given.shape[:-1]
        elif given.dtype.kind in "iu" and given.ndim <= 1:
            beliefs, shape = self._update(given.astype(np.int64).ravel(), state, episode_start), given.shape
        else:
            found = f"shape {given.shape} and type {given.dtype}"
            raise ValueError(f"the observation has {found}; a plan takes the env's own symbols, or beliefs")
        if not np.diff(beliefs[0]).all():
            raise ValueError(
                "an observation is impossible under the plan's model; give predict the env's own "
                "observations, the state that it returned, and episode_start after a reset"
            )
        actions = self.actions[best_vectors(self.vectors, len(self.actions), *beliefs)[0]]
        return actions.reshape(shape).copy(), PlanState(beliefs, actions)

    def _update(self, seen: np.ndarray, state: PlanState | None, episode_start: ArrayLike | None) -> Beliefs:
        model, n = self.model, len(seen)
        starts = np.full(n, state is None) | np.asarray(episode_start, bool)
        if state is None:
            state = PlanState(_sparse(np.zeros((n, 1))), np.zeros(n, np.int64))
        (offsets, states, _), actions = state.beliefs, np.array(state.actions, np.int64).ravel()
        in_range = (states < model.n_states).all() and ((actions >= 0) & (actions < model.n_actions)).all()
        if not (in_range and len(offsets) - 1 == len(actions) == n):
            raise ValueError(f"the state should be one that this plan returned for {n} observations")
        tables = model.n_states, model.offsets, model.outcomes, self.first
        return _filter_beliefs(*tables, state.beliefs, actions, seen, starts)


def _sparse(beliefs: np.ndarray) -> Beliefs:
    rows, states = np.nonzero(beliefs > 0)
    offsets = np.searchsorted(rows, np.arange(len(beliefs) + 1))
    return offsets, states.astype(np.uint32), beliefs[rows, states].astype(float)


@njit(cache=True)
def _filter_beliefs(
    n_states: int,
    rows: np.ndarray,
    outcomes: Outcomes,
    first: Branches,
    beliefs: Beliefs,
    actions: np.ndarray,
    seen: np.ndarray,
    starts: np.ndarray,
) -> Beliefs:
    """Bayes' rule on sparse beliefs. An impossible observation gives an empty one."""
    _, _, next_state, observation, probability, _, _, terminal = outcomes
    old_offsets, old_states, old_weights = beliefs
    offsets, mass, end = np.zeros(len(seen) + 1, np.int64), np.zeros(n_states), 0
    states, weights = np.empty(len(seen) * n_states, np.uint32), np.empty(len(seen) * n_states)
    for i, symbol in enumerate(seen):
        if starts[i]:
            for branch in np.nonzero(first.observation == symbol)[0]:
                for k in range(first.offsets[branch], first.offsets[branch + 1]):
                    states[end], mass[first.states[k]] = first.states[k], first.weights[k]
                    end += 1
        else:
            for j in range(old_offsets[i], old_offsets[i + 1]):
                row = actions[i] * n_states + old_states[j]
                for k in range(np.uint64(rows[row]), np.uint64(rows[row + 1])):
                    if observation[k] == symbol and not terminal[k] and old_weights[j] * probability[k] > 0:
                        if mass[next_state[k]] == 0:
                            states[end] = next_state[k]
                            end += 1
                        mass[next_state[k]] += old_weights[j] * probability[k]
        offsets[i + 1], total = end, 0.0
        for k in range(offsets[i], end):
            total += mass[states[k]]
        for k in range(offsets[i], end):
            weights[k], mass[states[k]] = mass[states[k]] / total, 0.0
    return offsets, states[:end].copy(), weights[:end].copy()
