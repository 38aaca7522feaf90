"""A fitted model, in the two forms that it is used in: dense for planning, and as a `POMDP`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from agents.latent.corpus import Corpus
from agents.latent.episodes import READING
from agents.latent.events import NO_EVENTS, UNKNOWN, Events
from agents.latent.filtering import StepEvidence
from agents.latent.parameters import Factors, normalized, normalized_by_pair
from agents.latent.sensors.channels import NO_READING, Channel, cells_of
from agents.latent.sensors.emission import grouped, likelihoods
from agents.planning.point_based import DenseModel
from pomdp_gym.model import POMDP, Outcomes

SMALLEST_OUTCOME = 1e-5
GAP_PATTERNS = 500


class FittedModel(NamedTuple):
    factors: Factors
    events: Events
    openings: np.ndarray  # how many episodes began with each observation, and last, with none
    reward_edges: np.ndarray
    channels: tuple[Channel, ...]
    gaps: np.ndarray  # [n, channels]: which were missing, at some steps of the episodes
    groups: np.ndarray  # [A + 1, group, K']: the sensors as a planner sees them

    @classmethod
    def of(cls, factors: Factors, corpus: Corpus, rng: np.random.Generator) -> FittedModel:
        openings = np.bincount(corpus.pieces.opening, minlength=corpus.n_observations + 2)[:-1]
        factors = finished(factors, openings, corpus.events)
        rows = rng.choice(corpus.rows_read(corpus.pieces), GAP_PATTERNS) if corpus.channels else [0]
        gaps = corpus.cells[rows] == NO_READING
        groups = grouped(factors.sensors, corpus.channels, gaps, rng)
        return cls(factors, corpus.events, openings, corpus.reward_edges, corpus.channels, gaps, groups)

    @classmethod
    def without_sensors(cls, tables: list, events: list, openings: np.ndarray) -> FittedModel:
        """From the first four of the factors."""
        shape = len(tables[1]) + 1, 1, tables[0].shape[1]
        factors, groups = Factors._make([*tables, np.zeros(shape, np.float32)]), np.ones(shape, np.float32)
        return cls(factors, Events(*events), openings, np.zeros(0), (), np.zeros((1, 0), bool), groups)

    @classmethod
    def ignorant(cls, n_actions: int, n_observations: int) -> FittedModel:
        """One state, uniform observations and no rewards."""
        start, transition, emission, reward = (
            np.ones(shape, np.float32)
            for shape in ((n_observations + 2, 1), (n_actions, 1, 1), (n_actions, n_observations, 1), (0, 1))
        )
        tables = [start, transition, normalized(emission, axis=1), reward]
        return cls.without_sensors(tables, [*NO_EVENTS], np.append(np.ones(n_observations, np.int64), 0))

    @classmethod
    def restore(cls, stored: list) -> FittedModel:
        """From the plain lists that a file gives back."""
        model = cls(*stored)
        channels = tuple(Channel(*each) for each in model.channels)
        return model._replace(
            factors=Factors(*model.factors), events=Events(*model.events), channels=channels
        )

    @property
    def n_observations(self) -> int:
        return len(self.openings) - 1

    def first_beliefs(self, openings: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """[n, K]. An opening is a row of `factors.start`."""
        beliefs = self.factors.start[openings]
        if self.channels:
            return normalized(beliefs * likelihoods(self.factors.sensors[-1], cells)).astype(np.float32)
        return beliefs

    def cells(self, readings: np.ndarray) -> np.ndarray:
        return cells_of(self.channels, readings)

    def evidence(
        self, actions: np.ndarray, symbols: np.ndarray, readings: np.ndarray, rewards: np.ndarray | None
    ) -> StepEvidence:
        """Of some steps. Without `rewards`, these say nothing of the state."""
        symbols = np.where(symbols < self.factors.emission.shape[1], symbols, UNKNOWN)
        if rewards is None:
            events = np.full(len(actions), UNKNOWN)
        else:
            events = self.events.find(actions, symbols, self.reward_edges.searchsorted(rewards))
        return StepEvidence(actions, symbols, events, self.cells(readings))

    def expected_rewards(self) -> np.ndarray:
        """[A, K]"""
        chances = self.factors.emission @ self.factors.transition.transpose(0, 2, 1)  # [A, symbol, K]
        return (chances * self._mean_rewards()).sum(axis=1).astype(np.float32)

    def dense(self, discount: float, sees_rewards: bool = False) -> DenseModel:
        """Its observations are the symbols, or with `sees_rewards` the events, each with every group."""
        n_actions, _, n_states = self.factors.emission.shape
        emission = self.factors.emission[:, : self.n_observations]
        evidence = np.ones((n_actions, 1, n_states), np.float32)
        if sees_rewards:
            evidence, emission = self._by_event(emission)
        observation = (emission[:, :, None] * self.groups[:-1, None]).reshape(n_actions, -1, n_states)
        return DenseModel(self.factors.transition, observation, self.expected_rewards(), discount, evidence)

    def _by_event(self, emission: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each action's events, the chances of the reward and of the symbol. Zeros fill the rest."""
        events, listed = self.events, []
        for action, symbols in enumerate(emission):
            own = np.flatnonzero((events.action == action) & (events.symbol < len(symbols)))
            never = np.delete(symbols, events.symbol[own], axis=0).sum(axis=0)
            rewards = np.vstack([self.factors.reward[own], np.ones_like(never)])
            listed.append([rewards, np.vstack([symbols[events.symbol[own]], never])])
        tables = np.zeros(
            (2, len(listed), max(len(pair[0]) for pair in listed), emission.shape[2]), np.float32
        )
        for action, pair in enumerate(listed):
            tables[:, action, : len(pair[0])] = pair
        return tables[0], tables[1]

    def pomdp(
        self,
        discount: float,
        action_names: tuple[str, ...],
        observation_names: tuple[str, ...],
        state_names: tuple[str, ...] = (),
        going_on: np.ndarray | None = None,
    ) -> POMDP:
        """Tiny outcomes are pooled, but every observation stays possible, so that no belief update fails.

        `going_on` has a further discount for each action, which becomes a probability of ending.
        """
        n_actions, n_symbols, n_states = self.factors.emission.shape
        means, n_groups = self._mean_rewards(), self.groups.shape[1]
        parts = [
            self._outcomes(a, symbol, group, means[a, symbol])
            for a in range(n_actions)
            for symbol in range(n_symbols)
            for group in range(n_groups)
        ]
        outcomes = Outcomes(*map(np.concatenate, zip(*parts, strict=True)))
        if going_on is not None:
            outcomes = _with_endings(outcomes, going_on[outcomes.action])
        row = outcomes.action * n_states + outcomes.state
        outcomes = outcomes._replace(
            probability=outcomes.probability / np.bincount(row, outcomes.probability)[row]
        )
        start, initial_observation = self.factors.start.astype(float), None
        if self.openings[:-1].any():
            joint = start[: self.n_observations].T * (self.openings[:-1] + 1e-6) * self.groups[-1].T
            start, initial_observation = joint.sum(axis=1), normalized(joint)
        else:
            start = start[self.n_observations]
        if n_groups > 1:
            observation_names = tuple(f"{observation_names[0]}-{group}" for group in range(n_groups))
        names = state_names or tuple(map(state_name, range(n_states)))
        return POMDP(
            outcomes, normalized(start), discount, names, action_names, observation_names, initial_observation
        )

    def _mean_rewards(self) -> np.ndarray:
        """[A, symbol, K]. A symbol that never followed an action gets the mean of those that did."""
        (_, transition, emission, reward, _), events = self.factors, self.events
        means, met = np.zeros(emission.shape), np.zeros((*emission.shape[:2], 1), bool)
        np.add.at(means, (events.action, events.symbol), reward * events.reward[:, None])
        met[events.action, events.symbol] = True
        chances = met * (emission @ transition.transpose(0, 2, 1)) + 1e-30
        return np.where(met, means, (normalized(chances, axis=1) * means).sum(axis=1, keepdims=True))

    def _outcomes(self, action: int, symbol: int, group: int, mean_reward: np.ndarray) -> Outcomes:
        (_, transition, emission, reward, _), events = self.factors, self.events
        joint = transition[action].astype(float) * emission[action, symbol] * self.groups[action, group]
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
            np.full(len(state), x) for x in (action, observation + group, False, ended > 0)
        )
        return Outcomes(state, actions, next_state, observations, chance, rewards, restart, terminal)


def finished(factors: Factors, openings: np.ndarray, events: Events) -> Factors:
    """Without the mass that training keeps for classes of reward that were never met."""
    start = factors.start.copy()
    if openings.any():  # an episode that opens as none did is taken to start as they did on average
        start[:-1][openings == 0] = normalized(openings @ start[:-1])
    return factors._replace(start=start, reward=normalized_by_pair(factors.reward, events))


def state_name(number: int) -> str:
    return f"state-{number}"


def is_fitted(model: object) -> bool:
    """The names of its states or of its groups of readings tell, since every file format keeps them."""
    if not isinstance(model, POMDP):
        return False
    return model.state_names[0] == state_name(0) or model.observation_names[0] == f"{READING[0]}-0"


def _with_endings(outcomes: Outcomes, going_on: np.ndarray) -> Outcomes:
    kept = outcomes._replace(probability=outcomes.probability * going_on)
    ended = outcomes._replace(probability=outcomes.probability * (1 - going_on), terminal=going_on >= 0)
    both = Outcomes(*map(np.concatenate, zip(kept, ended, strict=True)))
    return Outcomes(*(column[both.probability > 0] for column in both))


def _likely(chances: np.ndarray) -> np.ndarray:
    """The entries that are not tiny, and the largest of each row."""
    kept = chances > SMALLEST_OUTCOME
    kept[np.arange(len(kept)), chances.argmax(axis=1)] = True
    return kept
