"""The belief under a fitted model, as a `Tracker`."""

from typing import Any

import numpy as np

from agents.core.spaces import Symbols
from agents.core.trackers import Forecast, Tracker
from agents.latent.fitted import FittedModel
from agents.planning.point_based import update_beliefs


class FittedBelief(Tracker):
    """The state and the features are the belief over the latent states, [n, K]. Rewards do not move it."""

    def __init__(self, fitted: FittedModel, symbols: Symbols, first_action: int) -> None:
        self._factors, self._dense = fitted.factors, fitted.dense(discount=0.0)
        self._symbols, self._first_action = symbols, first_action
        self.size = fitted.factors.n_states

    def start(self, observations: Any) -> np.ndarray:
        return self._factors.start[self._symbols.numbers(observations).ravel()]

    def update(self, state: np.ndarray, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        seen, taken = self._symbols.numbers(observations).ravel(), self._numbers(actions)
        beliefs = np.array(state, np.float32)
        # Compiled code does not check its indices.
        if beliefs.shape != (len(seen), self.size) or taken.shape != seen.shape:
            raise ValueError(
                f"the state should be one that this agent returned for {len(seen)} observations, "
                "since it last learned"
            )
        return update_beliefs(self._dense, beliefs, taken, seen)

    def features(self, state: np.ndarray) -> np.ndarray:
        return np.array(state, np.float32)

    def forecast(self, state: np.ndarray, actions: Any) -> Forecast:
        taken = self._numbers(actions)
        ahead = np.einsum("nk,nkj->nj", state, self._factors.transition[taken])
        symbols = np.einsum("nj,nsj->ns", ahead, self._factors.emission[taken])
        observations = symbols.reshape(len(state), -1, self._symbols.count).sum(axis=1)  # ended or not
        return Forecast(observations, (state * self._dense.reward[taken]).sum(axis=1))

    def _numbers(self, actions: Any) -> np.ndarray:
        numbers, n_actions = np.ravel(actions).astype(np.int64) - self._first_action, len(self._dense.reward)
        if ((numbers < 0) | (numbers >= n_actions)).any():
            raise ValueError(f"the state should be followed by one of {n_actions} actions; found {actions}")
        return numbers
