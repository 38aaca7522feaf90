"""The latent model's five tables, and EM's step from expected counts to probabilities."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from agents.latent.corpus import Corpus, Pieces
from agents.latent.events import Events
from agents.latent.sensors.channels import n_cells
from pomdp_gym.compiling import njit

PRIOR = 0.1  # pseudo-counts in each distribution, spread like its average over the states
REWARD_PRIOR = 2.0


class Factors(NamedTuple):
    """Probabilities, or expected counts, for K latent states. The state is last, for vector loops."""

    start: np.ndarray  # [opening, K]
    transition: np.ndarray  # [A, K, K']
    emission: np.ndarray  # [A, symbol, K']
    reward: np.ndarray  # [event, K]: the event's class of reward, given the state left, action and symbol
    sensors: np.ndarray  # [A + 1, cell, K']: log-probabilities or counts; the last is for a first reading

    @property
    def n_states(self) -> int:
        return self.start.shape[1]

    @property
    def visits(self) -> np.ndarray:
        """Of counts: how often each state was entered."""
        return self.start.sum(axis=0) + self.emission.sum(axis=(0, 1))


def no_counts(corpus: Corpus, n_states: int) -> Factors:
    """Stacked, if the corpus has several conditions."""
    n = corpus.conditions.size
    return Factors(
        np.zeros((n * (corpus.n_observations + 2), n_states)),
        np.zeros((n * corpus.n_actions, n_states, n_states)),
        np.zeros((n * corpus.n_actions, corpus.n_symbols, n_states)),
        np.zeros((n * len(corpus.events.action), n_states)),
        np.zeros((n * (corpus.n_actions + 1), n_cells(corpus.channels), n_states)),
    )


def counts_along(corpus: Corpus, pieces: Pieces, states: np.ndarray, n_states: int) -> Factors:
    """Of all conditions together, if each row of `all_readings` has its one of `states`."""
    counts, steps = no_counts(corpus.unconditioned, n_states), pieces.steps
    events, after, first = corpus.steps[steps], states[steps], states[pieces.opening_row]
    actions, symbols = corpus.events.action[events], corpus.events.symbol[events]
    before = np.where(steps == pieces.begin[pieces.owners], first[pieces.owners], np.roll(after, 1))
    np.add.at(counts.start, (pieces.opening, first), 1)
    np.add.at(counts.transition, (actions, before, after), 1)
    np.add.at(counts.emission, (actions, symbols, after), 1)
    np.add.at(counts.reward, (events, before), 1)
    np.add.at(counts.sensors, (actions[:, None], corpus.cells[steps], after[:, None]), 1)
    np.add.at(counts.sensors[-1], (corpus.cells[pieces.opening_row], first[:, None]), 1)
    return counts


class Sharing(NamedTuple):
    """Weights, in counts, that draw a distribution toward a simpler one."""

    emission: float = 3.0  # a state's symbols after one action, toward those after any
    reward: float = 0.0  # a state's rewards for an action and a symbol, toward those for the action


def estimate(counts: Factors, events: Events, sharing: Sharing, smoothing: float = 1.0) -> Factors:
    """Probabilities from counts. `smoothing` scales every prior; near 0 this is maximum likelihood.

    The sensors say nothing in the result; `Trainer.estimate` adds them.
    """
    prior = PRIOR * smoothing
    arrivals = normalized(counts.emission.sum(axis=1) + prior)
    return Factors(
        estimate_start(counts, prior),
        _smoothed_rows(counts.transition, prior * arrivals),
        estimate_emission(counts.emission, sharing.emission * smoothing, prior),
        estimate_reward(counts.reward, events, sharing.reward, smoothing),
        np.zeros(counts.sensors.shape, np.float32),
    )


def estimate_start(counts: Factors, prior: float = PRIOR) -> np.ndarray:
    return normalized(counts.start + prior * normalized(counts.visits + prior)).astype(np.float32)


def estimate_emission(counts: np.ndarray, sharing: float, prior: float = PRIOR) -> np.ndarray:
    pooled = counts.sum(axis=0)
    pooled = normalized(pooled + prior * normalized(pooled.sum(axis=1) + prior)[:, None], axis=0)
    return normalized(counts + sharing * pooled, axis=1).astype(np.float32)


def normalized(weights: np.ndarray, axis: int = -1) -> np.ndarray:
    return weights / weights.sum(axis=axis, keepdims=True)


@njit(cache=True, fastmath=True)
def _smoothed_rows(counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    result = np.empty(counts.shape, np.float32)
    for action in range(len(counts)):
        for state in range(counts.shape[1]):
            total = 0.0
            for k in range(counts.shape[2]):
                total += counts[action, state, k] + prior[action, k]
            for k in range(counts.shape[2]):
                result[action, state, k] = (counts[action, state, k] + prior[action, k]) * (1 / total)
    return result


def estimate_reward(counts: np.ndarray, events: Events, sharing: float, smoothing: float = 1.0) -> np.ndarray:
    """The prior takes the state and the symbol as independent evidence on the class of reward.

    A class that an action's symbol was never met with keeps its mass, though it has no event. To spread that
    over the others would tell the model which classes the held-out steps have.
    """
    prior, sharing = PRIOR * smoothing, sharing * smoothing
    kind = events.action * (events.reward_class.max() + 1) + events.reward_class
    overall = counts.sum(axis=1, keepdims=True) + prior
    of_kind = _group_totals(overall, kind)
    lift = _group_totals(counts, kind) / of_kind + prior / _group_totals(overall, events.action)
    unmet = _group_totals(lift / np.bincount(kind)[kind, None], events.action) - pair_totals(lift, events)
    guess = overall * lift / (pair_totals(overall * lift, events) + prior * unmet)
    smoothed = counts + REWARD_PRIOR * smoothing * guess
    if sharing:
        smoothed += sharing * of_kind * lift / (_group_totals(counts, events.action) + prior)
    return (smoothed / (pair_totals(counts, events) + REWARD_PRIOR * smoothing + sharing)).astype(np.float32)


def normalized_by_pair(weights: np.ndarray, events: Events) -> np.ndarray:
    """Weights [event, K] as probabilities, given the event's action and symbol."""
    return (weights / pair_totals(weights, events)).astype(np.float32)


def pair_totals(weights: np.ndarray, events: Events) -> np.ndarray:
    return _group_totals(weights, events.action * (events.symbol.max() + 1) + events.symbol)


@njit(cache=True)
def _group_totals(rows: np.ndarray, group: np.ndarray) -> np.ndarray:
    """In place of each row, the sum of the rows in its group."""
    totals, result = np.zeros((group.max() + 1, rows.shape[1])), np.empty(rows.shape)
    for i in range(len(rows)):
        for k in range(rows.shape[1]):
            totals[group[i], k] += rows[i, k]
    for i in range(len(rows)):
        for k in range(rows.shape[1]):
            result[i, k] = totals[group[i], k]
    return result
