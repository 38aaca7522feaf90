"""The exact belief under a known model, as a `Tracker`."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import spaces

from agents.core.lookup import find_model, find_view
from agents.planning.names import ModelNames, Numbering
from pomdp_gym.compiling import njit
from pomdp_gym.model import POMDP, need_table
from pomdp_gym.trackers import Forecast, Tracker

Beliefs = np.ndarray  # [n, S]
_BELIEF = spaces.Box(0, 1, (1,))  # only its number of axes matters


class ExactBelief(Tracker):
    """A table's own tracker, on an env that may number its symbols in another order.

    It takes the env's own observations. Those of `BeliefObservation` are beliefs already, and pass through.
    """

    def __init__(self, model: POMDP, numbering: Numbering | None = None) -> None:
        self.model = need_table(model, "ExactBelief")
        self.size = model.n_states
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
        given = np.asarray(observations)
        if given.dtype.kind == "f" and given.ndim in (1, 2) and given.shape[-1] == self.size:
            if not (given > 0).any(axis=-1).all():
                raise ValueError("a belief that is 0 in every state is impossible")
            return np.array(given, float, ndmin=2)
        starts = np.full(given.size, state is None) | np.asarray(episode_start, bool).ravel()
        seen = self.numbering.own_observations(given, starts)
        taken = seen if state is None else self.numbering.own_actions(actions)
        if state is not None and not len(state) == len(taken) == len(seen):
            raise ValueError(f"the state should be one that was returned for {len(seen)} observations")
        try:
            return self._filtered(state, taken, seen, starts)
        except ValueError as error:
            raise ValueError(
                f"under the plan's model, {error}; give predict the env's own observations, "
                "the state that it returned, and episode_start after a reset"
            ) from None

    def _filtered(self, state: Any, taken: np.ndarray, seen: np.ndarray, starts: np.ndarray) -> Beliefs:
        tracker = self.model.tracker
        if starts.all():
            return tracker.start(seen)
        if not starts.any():
            return tracker.update(state, taken, seen)
        beliefs = np.empty((len(seen), self.size))  # a first observation may be impossible as a later one
        beliefs[starts] = tracker.start(seen[starts])
        beliefs[~starts] = tracker.update(state[~starts], taken[~starts], seen[~starts])
        return beliefs

    def features(self, state: Beliefs) -> np.ndarray:
        return state.astype(np.float32)

    def forecast(self, state: Beliefs, actions: Any) -> Forecast:
        taken = self.numbering.own_actions(actions)
        probabilities = np.array(list(map(self.model.predict_observation, state, taken)))
        probabilities = np.pad(probabilities, ((0, 0), (0, 1)))  # for "nothing yet" and UNKNOWN
        rewards = (state * self.model.expected_reward.T[taken]).sum(axis=1)
        return Forecast(probabilities[:, self.numbering.observations], rewards)


def space_of(observation: Any, symbols: spaces.Space) -> spaces.Space:
    """Whether `ExactBelief` takes this for a belief or for a symbol. Only the space's shape counts."""
    return _BELIEF if np.asarray(observation).dtype.kind == "f" else symbols


@njit(cache=True)
def sparse_beliefs(beliefs: Beliefs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offsets, states and weights of beliefs that lie end to end, without their zeros."""
    offsets, end = np.zeros(len(beliefs) + 1, np.int64), 0
    states, weights = np.empty(beliefs.size, np.uint32), np.empty(beliefs.size)
    for i, belief in enumerate(beliefs):
        for state, weight in enumerate(belief):
            if weight > 0:
                states[end], weights[end] = state, weight
                end += 1
        offsets[i + 1] = end
    return offsets, states[:end], weights[:end]


def _share_states(one: POMDP, other: POMDP) -> bool:
    """A model that only numbers its states is taken to have the other's order."""
    numerals = tuple(map(str, range(one.n_states)))
    return len({one.state_names, other.state_names} - {numerals}) <= 1 and one.n_states == other.n_states
