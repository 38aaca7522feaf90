"""A fitted model, in the two forms that it is used in: dense for planning, and as a `POMDP`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from agents.latent.corpus import NO_EVENTS, Events
from agents.latent.parameters import Factors, normalized
from agents.planning.point_based import DenseModel
from pomdp_gym.model import POMDP, Outcomes

SMALLEST_OUTCOME = 1e-5


class FittedModel(NamedTuple):
    factors: Factors
    events: Events
    openings: np.ndarray  # how many episodes began with each observation, and last, with none

    @classmethod
    def ignorant(cls, n_actions: int, n_observations: int) -> FittedModel:
        """One state, uniform observations and no rewards."""
        start, transition, emission, reward = (
            np.ones(shape, np.float32)
            for shape in ((n_observations + 2, 1), (n_actions, 1, 1), (n_actions, n_observations, 1), (0, 1))
        )
        factors = Factors(start, transition, normalized(emission, axis=1), reward)
        return cls(factors, NO_EVENTS, np.append(np.ones(n_observations, np.int64), 0))

    @classmethod
    def restore(cls, factors: list, events: list, openings: np.ndarray) -> FittedModel:
        """From the plain lists that a file gives back."""
        return cls(Factors(*factors), Events(*events), openings)

    @property
    def n_observations(self) -> int:
        return len(self.openings) - 1

    def dense(self, discount: float) -> DenseModel:
        _, transition, emission, _ = self.factors
        chances = emission @ transition.transpose(0, 2, 1)  # [A, symbol, K]
        reward = (chances * self._mean_rewards()).sum(axis=1).astype(np.float32)
        return DenseModel(
            transition, np.ascontiguousarray(emission[:, : self.n_observations]), reward, discount
        )

    def pomdp(
        self, discount: float, action_names: tuple[str, ...], observation_names: tuple[str, ...]
    ) -> POMDP:
        """Tiny outcomes are pooled, but every observation stays possible, so that no belief update fails."""
        n_actions, n_symbols, n_states = self.factors.emission.shape
        means = self._mean_rewards()
        parts = [
            self._outcomes(a, symbol, means[a, symbol])
            for a in range(n_actions)
            for symbol in range(n_symbols)
        ]
        outcomes = Outcomes(*map(np.concatenate, zip(*parts, strict=True)))
        row = outcomes.action * n_states + outcomes.state
        outcomes = outcomes._replace(
            probability=outcomes.probability / np.bincount(row, outcomes.probability)[row]
        )
        start, initial_observation = self.factors.start.astype(float), None
        if self.openings[:-1].any():
            joint = start[: self.n_observations].T * (self.openings[:-1] + 1e-6)
            start, initial_observation = joint.sum(axis=1), normalized(joint)
        else:
            start = start[self.n_observations]
        names = tuple(f"state-{k}" for k in range(n_states))
        return POMDP(
            outcomes, normalized(start), discount, names, action_names, observation_names, initial_observation
        )

    def _mean_rewards(self) -> np.ndarray:
        """[A, symbol, K]. A symbol that never followed an action gets the mean of those that did."""
        (_, transition, emission, reward), events = self.factors, self.events
        means, met = np.zeros(emission.shape), np.zeros((*emission.shape[:2], 1), bool)
        np.add.at(means, (events.action, events.symbol), reward * events.reward[:, None])
        met[events.action, events.symbol] = True
        chances = met * (emission @ transition.transpose(0, 2, 1)) + 1e-30
        return np.where(met, means, (normalized(chances, axis=1) * means).sum(axis=1, keepdims=True))

    def _outcomes(self, action: int, symbol: int, mean_reward: np.ndarray) -> Outcomes:
        (_, transition, emission, reward), events = self.factors, self.events
        joint = transition[action].astype(float) * emission[action, symbol]
        which = np.flatnonzero((events.action == action) & (events.symbol == symbol))
        state, next_state = np.nonzero(_likely(joint))
        chance = joint[state, next_state]
        chance *= joint.sum(axis=1)[state] / np.bincount(state, chance)[state]
        if len(which):
            by_reward = chance[:, None] * reward[which].T[state]
            row, column = np.nonzero(_likely(by_reward))
            state, next_state, chance = state[row], next_state[row], by_reward[row, column]
            rewards = events.reward[which][column]
        else:
            rewards = mean_reward[state]
        ended, observation = divmod(symbol, self.n_observations)
        actions, observations, restart, terminal = (
            np.full(len(state), x) for x in (action, observation, False, ended > 0)
        )
        return Outcomes(state, actions, next_state, observations, chance, rewards, restart, terminal)


def _likely(chances: np.ndarray) -> np.ndarray:
    """The entries that are not tiny, and the largest of each row."""
    kept = chances > SMALLEST_OUTCOME
    kept[np.arange(len(kept)), chances.argmax(axis=1)] = True
    return kept
