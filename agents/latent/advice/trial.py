"""Playing a policy in another model that the log could also have given."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agents.latent.events import UNKNOWN
from agents.latent.filtering import StepEvidence, advance_each
from agents.latent.fitted import FittedModel
from agents.latent.parameters import Factors, normalized, normalized_by_pair
from agents.latent.search import BLUR
from agents.latent.sensors.channels import NO_READING
from agents.latent.sensors.emission import CellSampler, Sampler
from agents.latent.states import blurred, split
from agents.latent.training import Trainer
from agents.planning.point_based import AlphaVectors, best_actions

FEW_STATES = 3  # up to here, a rival that reads actions has four twins for each state, and not two
STAYS = 0.98, 0.5  # an operator may remember something from long ago, or where the last step came from
MOST_STEPS = 60_000  # of a resampled log
EM_BUDGET, EM_STEPS = 400_000, (12, 40)  # steps read, and steps of EM


class Rival(NamedTuple):
    """A model with the same events and cells as the fit. Each of its states is a twin of one of the fit's."""

    fitted: FittedModel
    choices: np.ndarray  # [A, K]: the share of each action in each state
    tried: np.ndarray  # [A, K]: how often each action was taken in a state and its twins together


def draw_rival(
    fitted: FittedModel, counts: Factors, trainer: Trainer, reads_actions: bool, rng: np.random.Generator
) -> Rival:
    """Train on episodes that are drawn with replacement. More states may find what the fit left out.

    An operator who always remembers something leaves no reward to show that it matters. A rival that
    `reads_actions` finds it all the same, and so knows that the other actions were never tried there.
    """
    corpus, trainer = trainer.corpus, trainer.listening()
    n_pieces, share = len(corpus.pieces.begin), min(1, MOST_STEPS / corpus.pieces.n_steps)
    pieces = corpus.pieces.take(rng.integers(n_pieces, size=int(n_pieces * share)))
    n_states = counts.n_states
    for _ in range(2 if reads_actions and n_states <= FEW_STATES else 1):
        stay = rng.choice(STAYS) if reads_actions else STAYS[0]
        counts = split(blurred(counts, BLUR), corpus.channels, stay, noise=0.5, rng=rng)
    n_steps = np.clip(EM_BUDGET // pieces.n_steps, *EM_STEPS)
    for step in range(n_steps * (1 + reads_actions)):
        if step == n_steps:  # the twins differ by now, and a rare action may lead elsewhere from each
            anywhere = counts.transition.mean(axis=2, keepdims=True)
            counts = counts._replace(transition=(1 - BLUR) * counts.transition + BLUR * anywhere)
        counts = replace(trainer, reads_actions=reads_actions).step(counts, pieces)
    factors = trainer.estimate(counts)
    factors = factors._replace(reward=normalized_by_pair(factors.reward, corpus.events))
    taken = counts.transition.sum(axis=2) / share
    together = taken.reshape(len(taken), -1, n_states).sum(axis=1)
    choices = normalized(taken + 1e-9, axis=0).astype(np.float32)
    return Rival(fitted._replace(factors=factors), choices, np.tile(together, counts.n_states // n_states))


class Playout(NamedTuple):
    """Arrays [steps, episodes]."""

    rewards: np.ndarray  # expected, given the rival's state; 0 after an ending
    tried: np.ndarray  # how often the log took the step's action in such a place; infinite after an ending
    visits: np.ndarray  # [K]: the policy's beliefs, summed


class Candidate(NamedTuple):
    """A policy that tracks its belief in `fitted`, and what a trial needs beside it."""

    fitted: FittedModel
    plan: AlphaVectors
    sees_rewards: bool
    openings: np.ndarray  # of the log's episodes

    def play(self, rival: Rival, n_episodes: int, horizon: int, rng: np.random.Generator) -> Playout:
        own, world = self.fitted, _World(rival.fitted)
        openings = rng.choice(self.openings, n_episodes)
        states, cells = world.start(openings, rng)
        beliefs, going = own.first_beliefs(openings, cells), np.arange(n_episodes)
        operators = rival.fitted.first_beliefs(openings, cells)  # what whoever acted in the log would know
        shape = horizon, n_episodes
        trial = Playout(np.zeros(shape), np.full(shape, np.inf), np.zeros(own.factors.n_states))
        for t in range(horizon):
            actions = best_actions(beliefs, *self.plan)
            operators *= rival.choices[actions]
            usual = operators.sum(axis=1) * rival.tried.sum(axis=0)[states]
            # Squared, the habit matters only where the log all but never broke it.
            trial.tried[t, going] = np.minimum(usual**2, rival.tried[actions, states])
            trial.rewards[t, going] = world.expected_rewards[actions, states]
            trial.visits[:] += beliefs.sum(axis=0)
            states, evidence = world.step(states, actions, rng)
            operators = normalized(operators + 1e-30)
            advance_each(rival.fitted.factors, operators, evidence)
            if not self.sees_rewards:
                evidence.events[:] = UNKNOWN
            advance_each(own.factors, beliefs, evidence)
            goes_on = evidence.symbols < own.n_observations
            going, states, beliefs, operators = (x[goes_on] for x in (going, states, beliefs, operators))
        return trial


class _World:
    """Samples a fitted model's steps, many at a time."""

    def __init__(self, fitted: FittedModel) -> None:
        factors, events = fitted.factors, fitted.events
        self._fitted, self._n_states = fitted, factors.n_states
        self.expected_rewards = fitted.expected_rewards()
        self._start, self._transition = Sampler(factors.start), Sampler(factors.transition)
        self._symbol = Sampler(factors.emission.swapaxes(1, 2))
        self._cells = CellSampler(factors.sensors, fitted.channels, fitted.gaps)
        self._events = np.full((*factors.emission.shape[:2], len(fitted.reward_edges) + 1), UNKNOWN)
        self._events[events[:3]] = np.arange(len(events.action))
        self._reward = np.vstack([factors.reward, np.zeros(self._n_states)])

    def start(self, openings: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        states = self._start(openings, rng)
        cells = self._cells(len(self._events) * self._n_states + states, rng)
        cells[openings >= self._fitted.n_observations] = NO_READING
        return states, cells

    def step(
        self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, StepEvidence]:
        following = self._transition(actions * self._n_states + states, rng)
        arrivals = actions * self._n_states + following
        symbols = self._symbol(arrivals, rng)
        possible = self._events[actions, symbols]
        totals = self._reward[possible, states[:, None]].cumsum(axis=1)
        classes = (totals > totals[:, -1:] * rng.random((len(states), 1))).argmax(axis=1)
        events = possible[np.arange(len(states)), classes]
        return following, StepEvidence(actions, symbols, events, self._cells(arrivals, rng))
