"""The exact belief under a known model, as a `Tracker`."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from agents.core.lookup import find_model, find_view
from agents.planning.names import ModelNames, Numbering
from agents.planning.transitions import Branches, first_branches
from pomdp_gym.compiling import njit
from pomdp_gym.model import POMDP, Outcomes, need_table
from pomdp_gym.trackers import Forecast, Tracker

Beliefs = tuple[np.ndarray, np.ndarray, np.ndarray]  # sparse and end to end: offsets, states, weights


class ExactBelief(Tracker):
    """Bayes' rule on `model`. The features are the beliefs, [n, S], and the state holds them in sparse form.

    It takes the env's own observations. Those of `BeliefObservation` are beliefs already, and pass through.
    """

    def __init__(self, model: POMDP, numbering: Numbering | None = None) -> None:
        need_table(model, "ExactBelief")
        self.model, self.size, self._first = model, model.n_states, first_branches(model)
        self.numbering = numbering or Numbering.identity(model.n_actions, model.n_observations)

    def for_env(self, env: Any) -> ExactBelief:
        shown = find_model(env) if find_view(env) == "belief" else None
        if shown is not None and not _share_states(shown, self.model):
            raise ValueError(
                "this env shows beliefs about other states than the plan's; give its observations"
            )
        return ExactBelief(self.model, Numbering.matching(ModelNames.of(self.model), env))

    def start(self, observations: Any) -> Beliefs:
        return self.advance(None, None, observations, None, True)

    def update(self, state: Any, actions: Any, observations: Any, rewards: Any = None) -> Beliefs:
        return self.advance(state, actions, observations, rewards, False)

    def advance(
        self, state: Any, actions: Any, observations: Any, rewards: Any, episode_start: Any
    ) -> Beliefs:
        model, given = self.model, np.asarray(observations)
        if given.dtype.kind == "f" and given.ndim in (1, 2) and given.shape[-1] == self.size:
            return _possible(_sparse(np.atleast_2d(given)))
        n = given.size
        starts = np.full(n, state is None) | np.asarray(episode_start, bool).ravel()
        seen = self.numbering.own_observations(given, starts)
        if state is None:
            state, taken = _sparse(np.zeros((n, 1))), np.zeros(n, np.int64)
        else:
            taken = self.numbering.own_actions(actions)
        offsets, states, _ = state
        # Compiled code does not check its indices.
        if not (len(offsets) - 1 == len(taken) == n and states.max(initial=0) < self.size):
            raise ValueError(f"the state should be one that was returned for {n} observations")
        tables = self.size, model.offsets, model.outcomes, self._first
        return _possible(_filter_beliefs(*tables, state, taken, seen, starts))

    def features(self, state: Beliefs) -> np.ndarray:
        return self._dense(state).astype(np.float32)

    def forecast(self, state: Beliefs, actions: Any) -> Forecast:
        beliefs, taken = self._dense(state), self.numbering.own_actions(actions)
        chances = np.array(list(map(self.model.predict_observation, beliefs, taken)))
        chances = np.pad(chances, ((0, 0), (0, 1)))  # "nothing yet" and UNKNOWN both index this column of 0
        rewards = (beliefs * self.model.expected_reward.T[taken]).sum(axis=1)
        return Forecast(chances[:, self.numbering.observations], rewards)

    def _dense(self, state: Beliefs) -> np.ndarray:
        offsets, states, weights = state
        return sparse.csr_array((weights, states, offsets), (len(offsets) - 1, self.size)).toarray()


def _sparse(beliefs: np.ndarray) -> Beliefs:
    rows, states = np.nonzero(beliefs > 0)
    offsets = np.searchsorted(rows, np.arange(len(beliefs) + 1))
    return offsets, states.astype(np.uint32), beliefs[rows, states].astype(float)


def _share_states(one: POMDP, other: POMDP) -> bool:
    """A model that only numbers its states is taken to have the other's order."""
    numerals = tuple(map(str, range(one.n_states)))
    return len({one.state_names, other.state_names} - {numerals}) <= 1 and one.n_states == other.n_states


def _possible(beliefs: Beliefs) -> Beliefs:
    offsets = beliefs[0]
    if (offsets[1:] == offsets[:-1]).any():
        raise ValueError(
            "an observation is impossible under the plan's model; give predict the env's own "
            "observations, the state that it returned, and episode_start after a reset"
        )
    return beliefs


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
