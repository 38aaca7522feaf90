"""The latent model's four tables, and EM's step from expected counts to probabilities."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from agents.latent.corpus import Corpus, Events
from pomdp_gym.compiling import njit

PRIOR = 0.1  # pseudo-counts in each distribution, spread like its average over the states
REWARD_PRIOR = 2.0


class Factors(NamedTuple):
    """Probabilities, or expected counts, for K latent states. The state is last, for vector loops."""

    start: np.ndarray  # [opening, K]
    transition: np.ndarray  # [A, K, K']
    emission: np.ndarray  # [A, symbol, K']
    reward: np.ndarray  # [event, K]: the event's class of reward, given the state left, action and symbol

    @property
    def n_states(self) -> int:
        return self.start.shape[1]

    @property
    def visits(self) -> np.ndarray:
        """Of counts: how often each state was entered."""
        return self.start.sum(axis=0) + self.emission.sum(axis=(0, 1))


def no_counts(corpus: Corpus, n_states: int) -> Factors:
    return Factors(
        np.zeros((corpus.n_observations + 2, n_states)),
        np.zeros((corpus.n_actions, n_states, n_states)),
        np.zeros((corpus.n_actions, corpus.n_symbols, n_states)),
        np.zeros((len(corpus.events.action), n_states)),
    )


def estimate(counts: Factors, events: Events, sharing: float, smoothing: float = 1.0) -> Factors:
    """Probabilities from counts. `smoothing` scales every prior; near 0 this is maximum likelihood.

    `sharing` is the weight, in counts, that draws a state's emissions toward their mean over the actions.
    """
    prior = PRIOR * smoothing
    arrivals = normalized(counts.emission.sum(axis=1) + prior)
    return Factors(
        estimate_start(counts, prior),
        _smoothed_rows(counts.transition, prior * arrivals),
        estimate_emission(counts.emission, sharing * smoothing, prior),
        estimate_reward(counts.reward, events, smoothing),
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


def estimate_reward(counts: np.ndarray, events: Events, smoothing: float = 1.0) -> np.ndarray:
    """The prior takes the state and the symbol as independent evidence on the class of reward."""
    n_classes = events.reward_class.max() + 1
    pair = events.action * (events.symbol.max() + 1) + events.symbol
    kind = events.action * n_classes + events.reward_class
    overall = counts.sum(axis=1, keepdims=True) + PRIOR * smoothing
    of_kind = _group_totals(overall, kind)
    lift = _group_totals(counts, kind) / of_kind + PRIOR * smoothing / _group_totals(overall, events.action)
    guess = overall * lift
    smoothed = counts + REWARD_PRIOR * smoothing * guess / _group_totals(guess, pair)
    return (smoothed / _group_totals(smoothed, pair)).astype(np.float32)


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
