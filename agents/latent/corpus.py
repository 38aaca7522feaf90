"""Episodes as the fit sees them: numbered events, in pieces of bounded length, some of them held out.

A *symbol* is an observation together with whether the episode ended on it. An *event* is a distinct
(action, symbol, class of reward) that occurs in the episodes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from agents.latent.episodes import Episodes

MAX_EXACT_REWARDS, REWARD_BINS = 32, 8
LONGEST_PIECE, FEWEST_PIECES = 1000, 12
HELD_OUT_ONE_IN = 3


class Events(NamedTuple):
    """Sorted by action, then symbol, then reward."""

    action: np.ndarray
    symbol: np.ndarray
    reward_class: np.ndarray
    reward: np.ndarray  # the mean over the event's steps


NO_EVENTS = Events(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


class Pieces(NamedTuple):
    """Stretches of steps. `opening` is the first observation, then one row for none, and one for a cut."""

    begin: np.ndarray
    end: np.ndarray
    opening: np.ndarray

    @property
    def n_steps(self) -> int:
        return int((self.end - self.begin).sum())

    def take(self, which: np.ndarray | slice) -> Pieces:
        return Pieces(*(np.ascontiguousarray(column[which]) for column in self))


class Corpus:
    def __init__(self, episodes: Episodes, seed: int) -> None:
        """`seed` chooses the held-out pieces."""
        self.n_actions, self.n_observations = len(episodes.action_names), len(episodes.observation_names)
        self.n_symbols = self.n_observations * (2 if episodes.terminated.any() else 1)
        symbols = episodes.observations.copy()
        symbols[episodes.lengths.cumsum() - 1] += self.n_observations * episodes.terminated
        self._edges = _class_edges(episodes.rewards)
        keys = self._key(episodes.actions, symbols, episodes.rewards)
        self._keys, example, steps = np.unique(keys, return_index=True, return_inverse=True)
        self.steps = steps.astype(np.uint32)  # the event of each step
        rewards = episodes.rewards[example]
        # As a mean of differences, a reward that is always the same stays exact.
        means = rewards + np.bincount(steps, episodes.rewards - rewards[steps]) / np.bincount(steps)
        self.events = Events(episodes.actions[example], symbols[example], self._class(rewards), means)
        self.pieces = _cut(episodes)
        held_out = _held_out(self.pieces.end - self.pieces.begin, seed)
        self.training, self.held_out = self.pieces.take(~held_out), self.pieces.take(held_out)

    def locate(self, events: Events) -> np.ndarray:
        """The nearest of our events to each of an earlier corpus, whose classes may have been others."""
        keys = self._key(events.action, events.symbol, events.reward)
        return self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)

    def _class(self, rewards: np.ndarray) -> np.ndarray:
        return self._edges.searchsorted(rewards)

    def _key(self, actions: np.ndarray, symbols: np.ndarray, rewards: np.ndarray) -> np.ndarray:
        return (actions * self.n_symbols + symbols) * (len(self._edges) + 1) + self._class(rewards)


def _class_edges(rewards: np.ndarray) -> np.ndarray:
    """Quantiles resolve the common rewards, and bins of equal width keep the rare large ones apart."""
    values = np.unique(rewards)
    if len(values) <= MAX_EXACT_REWARDS:
        return (values[1:] + values[:-1]) / 2
    levels = np.arange(1, REWARD_BINS) / REWARD_BINS
    return np.union1d(np.quantile(rewards, levels), values[0] + levels * (values[-1] - values[0]))


def _cut(episodes: Episodes) -> Pieces:
    """Cutting bounds the memory of a pass, and keeps a long episode from lying on one side of the split."""
    lengths, n_observations = episodes.lengths, len(episodes.observation_names)
    longest = min(LONGEST_PIECE, max(episodes.n_steps // FEWEST_PIECES, 1))
    counts, ends = -(-lengths // longest), lengths.cumsum()
    episode = np.repeat(np.arange(len(lengths)), counts)
    rank = np.arange(len(episode)) - (counts.cumsum() - counts)[episode]
    begin = (ends - lengths)[episode] + rank * longest
    first = episodes.first_observations[episode] % (n_observations + 1)
    return Pieces(
        begin, np.minimum(begin + longest, ends[episode]), np.where(rank, n_observations + 1, first)
    )


def _held_out(lengths: np.ndarray, seed: int) -> np.ndarray:
    """One of each three pieces in a row, among those of a like length. More pieces change no earlier choice.

    Its place among the three is drawn at random, and three such groups take each place once. So conditions
    that are logged in turn, with any period, lie on both sides.
    """
    n, held_out = HELD_OUT_ONE_IN, np.zeros(len(lengths), bool)
    octaves = np.frexp(lengths)[1]
    for octave in np.unique(octaves).tolist():
        alike = np.flatnonzero(octaves == octave)
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(octave, *b"hold out")))
        places = rng.random((len(alike) // n**2 + 1, n)).argsort(axis=1).ravel()
        group, place = np.divmod(np.arange(len(alike)), n)
        held_out[alike] = place == places[group]
    return held_out
