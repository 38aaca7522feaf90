"""The outcomes of a step, apart from its sensors.

A *symbol* is an observation together with whether the episode ended on it. An *event* is a distinct
(action, symbol, class of reward) that occurs in the episodes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from agents.latent.episodes import MAX_OBSERVATIONS

MAX_EXACT_REWARDS, REWARD_BINS = 32, 8
UNKNOWN = -1


class Events(NamedTuple):
    """Sorted by action, then symbol, then reward."""

    action: np.ndarray
    symbol: np.ndarray
    reward_class: np.ndarray
    reward: np.ndarray  # the mean over the event's steps

    @classmethod
    def of(cls, actions: np.ndarray, symbols: np.ndarray, classes: np.ndarray, rewards: np.ndarray) -> Events:
        _, example, steps = np.unique(
            _keys(actions, symbols, classes), return_index=True, return_inverse=True
        )
        # As a mean of differences, a reward that is always the same stays exact.
        means = rewards[example] + np.bincount(steps, rewards - rewards[example][steps]) / np.bincount(steps)
        return cls(actions[example], symbols[example], classes[example], means)

    def nearest(self, actions: np.ndarray, symbols: np.ndarray, classes: np.ndarray) -> np.ndarray:
        own = _keys(self.action, self.symbol, self.reward_class)
        return own.searchsorted(_keys(actions, symbols, classes)).clip(max=len(own) - 1)

    def find(self, actions: np.ndarray, symbols: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """The number of each event, or UNKNOWN."""
        if not len(self.action):
            return np.full(len(actions), UNKNOWN)
        found = self.nearest(actions, symbols, classes)
        same = (self.action[found] == actions) & (self.symbol[found] == symbols)
        return np.where(same & (self.reward_class[found] == classes), found, UNKNOWN)


NO_EVENTS = Events(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


def reward_edges(rewards: np.ndarray) -> np.ndarray:
    """Between the classes. Quantiles resolve common rewards, and even bins keep rare large ones apart."""
    values = np.unique(rewards)
    if len(values) <= MAX_EXACT_REWARDS:
        return (values[1:] + values[:-1]) / 2
    levels = np.arange(1, REWARD_BINS) / REWARD_BINS
    return np.union1d(np.quantile(rewards, levels), values[0] + levels * (values[-1] - values[0]))


def _keys(actions: np.ndarray, symbols: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return (actions * 2 * MAX_OBSERVATIONS + symbols) * MAX_EXACT_REWARDS + classes
