"""The belief under a fitted model, as a `Tracker`."""

from functools import cached_property
from typing import Any

import numpy as np

from agents.core.spaces import Symbols
from agents.latent.events import UNKNOWN
from agents.latent.filtering import advance, advance_each
from agents.latent.fitted import FittedModel
from agents.latent.spaces import Readings
from pomdp_gym.trackers import Forecast, Tracker

NO_CELLS = np.zeros(0, np.uint32)


class FittedBelief(Tracker):
    """The state and the features are the belief over the latent states, [n, K]."""

    def __init__(
        self, fitted: FittedModel, coder: Symbols | Readings, first_action: int, sees_rewards: bool
    ) -> None:
        self._fitted, self._coder = fitted, coder
        self._first_action, self._sees_rewards = first_action, sees_rewards
        self._tables = fitted.factors[1:]
        self.size = fitted.factors.n_states

    def start(self, observations: Any) -> np.ndarray:
        symbols, readings = self._seen(observations)
        return _exact(self._fitted.first_beliefs(symbols, self._fitted.cells(readings)))

    def update(self, state: np.ndarray, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        (symbols, readings), taken = self._seen(observations), self._numbers(actions)
        beliefs = np.array(state, np.float32)
        # Compiled code does not check its indices.
        if beliefs.shape != (len(symbols), self.size) or taken.shape != symbols.shape:
            raise ValueError(
                f"the state should be one that this agent returned for {len(symbols)} observations, "
                "since it last learned"
            )
        if self._sees_rewards and (rewards is None or np.size(rewards) != len(taken)):
            raise ValueError(
                "previous_reward=True needs each reward: pass on agent.with_reward(state, reward)"
            )
        paid = np.ravel(rewards) if self._sees_rewards else None
        advance_each(self._fitted.factors, beliefs, self._fitted.evidence(taken, symbols, readings, paid))
        return _exact(beliefs)

    def features(self, state: np.ndarray) -> np.ndarray:
        return np.array(state, np.float32)

    def forecast(self, state: np.ndarray, actions: Any) -> Forecast:
        taken, factors = self._numbers(actions), self._fitted.factors
        rewards = (state * self._expected_rewards[taken]).sum(axis=1)
        if isinstance(self._coder, Readings):
            return Forecast(rewards=rewards)
        ahead = np.einsum("nk,nkj->nj", state, factors.transition[taken])
        symbols = np.einsum("nj,nsj->ns", ahead, factors.emission[taken])
        ended_or_not = symbols.reshape(len(state), -1, self._coder.count)
        return Forecast(ended_or_not.sum(axis=1), rewards)

    def first_of(self, seen: int | list[float]) -> np.ndarray:
        """`start` for one episode, from an observation as the collector keeps it."""
        symbols, readings = _batch_of_one(seen)
        return self._fitted.first_beliefs(symbols, self._fitted.cells(readings))[0]

    def advance_one(self, belief: np.ndarray, action: int, seen: int | list[float], reward: float) -> None:
        """`update` in the same way, and in place."""
        if isinstance(seen, int) and not self._sees_rewards:
            advance(*self._tables, belief, action, seen, UNKNOWN, NO_CELLS)
        else:
            paid = np.array([reward]) if self._sees_rewards else None
            evidence = self._fitted.evidence(np.array([action]), *_batch_of_one(seen), paid)
            advance(*self._tables, belief, *(part[0] for part in evidence))

    @cached_property
    def _expected_rewards(self) -> np.ndarray:
        return self._fitted.expected_rewards()

    def _seen(self, observations: Any) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self._coder, Readings):
            readings = np.atleast_2d(self._coder.readings(observations))
            return np.zeros(len(readings), np.int64), readings
        symbols = self._coder.numbers(observations).ravel()
        return symbols, np.zeros((len(symbols), 0))

    def _numbers(self, actions: Any) -> np.ndarray:
        numbers = np.ravel(actions).astype(np.int64) - self._first_action
        if ((numbers < 0) | (numbers >= (n_actions := len(self._fitted.factors.transition)))).any():
            raise ValueError(f"the state should be followed by one of {n_actions} actions; found {actions}")
        return numbers


def _exact(beliefs: np.ndarray) -> np.ndarray:
    """With rows that sum to 1 in float64, as a `POMDP` requires."""
    return beliefs / beliefs.sum(axis=1, keepdims=True, dtype=float)


def _batch_of_one(seen: int | list[float]) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(seen, int):
        return np.array([seen]), np.zeros((1, 0))
    return np.array([0]), np.array([seen])
