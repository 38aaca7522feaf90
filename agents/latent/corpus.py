"""Episodes as the fit sees them: numbered events and cells, in pieces of which some are held out."""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np

from agents.latent.conditions import Conditions
from agents.latent.episodes import Episodes
from agents.latent.events import Events, reward_edges
from agents.latent.sensors.channels import Channel, cells_of, log_densities_in_cells
from agents.latent.sensors.choosing import choose_channels

LONGEST_PIECE, FEWEST_PIECES = 1000, 12
HELD_OUT_ONE_IN = 3


class Pieces(NamedTuple):
    """Stretches of steps. `opening` is the first observation, then one row for none, and one for a cut.

    `opening_row` is the row of `all_readings` that was seen before the first step.
    """

    begin: np.ndarray
    end: np.ndarray
    opening: np.ndarray
    opening_row: np.ndarray

    @property
    def n_steps(self) -> int:
        return int((self.end - self.begin).sum())

    @property
    def steps(self) -> np.ndarray:
        lengths = self.end - self.begin
        return np.arange(lengths.sum()) + np.repeat(self.end - lengths.cumsum(), lengths)

    @property
    def owners(self) -> np.ndarray:
        """The piece of each of `steps`."""
        return np.repeat(np.arange(len(self.begin)), self.end - self.begin)

    def first(self, n_steps: int) -> Pieces:
        """As many as it takes to have that many steps."""
        return self.take(slice((self.end - self.begin).cumsum().searchsorted(n_steps) + 1))

    def take(self, which: np.ndarray | slice) -> Pieces:
        return Pieces(*(np.ascontiguousarray(column[which]) for column in self))


class Corpus:
    def __init__(
        self,
        episodes: Episodes,
        seed: int,
        channels: tuple[Channel, ...] = (),
        pieces: Pieces | None = None,
        conditions: Conditions | None = None,
    ) -> None:
        """`seed` chooses the held-out pieces. Nothing is learned from the steps outside `pieces`."""
        self.episodes, self.pieces = episodes, pieces or cut(episodes)
        self.n_actions, self.n_observations = len(episodes.action_names), len(episodes.observation_names)
        self.n_symbols = self.n_observations * (2 if episodes.terminated.any() else 1)
        used, symbols = self.pieces.steps, episodes.symbols
        self.reward_edges = reward_edges(episodes.rewards[used])
        outcomes = episodes.actions, symbols, self.reward_edges.searchsorted(episodes.rewards)
        actions, symbols, classes = (column[used] for column in outcomes)
        self.events = Events.of(actions, symbols, classes, episodes.rewards[used])
        self.steps = self.events.nearest(*outcomes).astype(np.uint32)  # the event of each step
        self.has_exact_rewards = bool((self.events.reward[self.steps[used]] == episodes.rewards[used]).all())
        self.event_counts = np.bincount(self.steps[used])
        held_out = one_in(HELD_OUT_ONE_IN, self.pieces, seed)
        self.training, self.held_out = self.pieces.take(~held_out), self.pieces.take(held_out)
        self.reads_rewards = not episodes.reward_is_read  # so that no evidence counts twice
        self._condition(conditions or Conditions())
        self.readings = self.conditions.adjusted(episodes)  # in the rows of `all_readings`
        self._use(channels or self.channels_given(np.zeros(len(self.readings), np.int64)))

    @property
    def unconditioned(self) -> Corpus:
        """With one condition, and the same shifts."""
        if self.conditions.size == 1:
            return self
        return self.with_conditions(Conditions(self.conditions.typical, self.conditions.shifts))

    def with_conditions(self, conditions: Conditions) -> Corpus:
        """If they have other shifts, choose the channels anew."""
        (corpus := copy.copy(self))._condition(conditions)
        if conditions.shifts is not self.conditions.shifts:
            corpus.readings = conditions.adjusted(self.episodes)
        return corpus

    def channels_given(self, states: np.ndarray) -> tuple[Channel, ...]:
        """Those that suit the readings, if each row of `all_readings` shows its one of `states`."""
        if not self.episodes.columns:
            return ()
        rows = self.rows_read(self.pieces)
        return choose_channels(self.episodes.columns, self.readings[rows], states[rows])

    def rows_read(self, pieces: Pieces) -> np.ndarray:
        """The rows of `all_readings` in which the pieces have a reading."""
        rows = np.concatenate([pieces.steps, pieces.opening_row])
        return rows[~np.isnan(self.readings[rows]).all(axis=1)]

    def with_channels(self, channels: tuple[Channel, ...]) -> Corpus:
        (corpus := copy.copy(self))._use(channels)
        return corpus

    def locate(self, events: Events) -> np.ndarray:
        """The nearest of our events to each of an earlier corpus, whose classes may have been others."""
        return self.events.nearest(
            events.action, events.symbol, self.reward_edges.searchsorted(events.reward)
        )

    def _condition(self, conditions: Conditions) -> None:
        """In stacked tables, each condition has its own copy of every action and event."""
        self.conditions, self.step_conditions = conditions, conditions.of_steps(self.episodes)
        n, events = conditions.size, self.events
        actions = (events.action + self.n_actions * np.arange(n)[:, None]).ravel()
        self.stacked_events = Events(actions, *(np.tile(column, n) for column in events[1:]))
        self.stacked_steps = (self.steps + len(events.action) * self.step_conditions).astype(np.uint32)

    def _use(self, channels: tuple[Channel, ...]) -> None:
        self.channels, self.cells = channels, cells_of(channels, self.readings)
        unseen = self.readings[self.held_out.steps]
        self.held_out_log_density = float(log_densities_in_cells(channels, unseen).sum())


def cut(episodes: Episodes, longest: int | None = None) -> Pieces:
    """Cutting bounds the memory of a pass, and keeps a long episode from lying on one side of the split."""
    lengths, n_observations = episodes.lengths, len(episodes.observation_names)
    longest = longest or min(LONGEST_PIECE, max(episodes.n_steps // FEWEST_PIECES, 1))
    counts, ends = -(-lengths // longest), lengths.cumsum()
    episode = np.repeat(np.arange(len(lengths)), counts)
    rank = np.arange(len(episode)) - (counts.cumsum() - counts)[episode]
    begin = (ends - lengths)[episode] + rank * longest
    opening = np.where(rank, n_observations + 1, episodes.first_observations[episode] % (n_observations + 1))
    opening_row = episodes.n_steps + np.where(rank, len(lengths), episode)
    return Pieces(begin, np.minimum(begin + longest, ends[episode]), opening, opening_row)


def standard_error(terms: np.ndarray) -> float:
    """Of their sum."""
    return float(terms.std() * len(terms) ** 0.5)


def one_in(n: int, pieces: Pieces, seed: int) -> np.ndarray:
    """One of each n pieces in a row, among those of a like length. More pieces change no earlier choice.

    Its place among the n is drawn at random, and n such groups take each place once. So conditions that are
    logged in turn, with any period, lie on both sides.
    """
    octaves, chosen = np.frexp(pieces.end - pieces.begin)[1], np.zeros(len(pieces.begin), bool)
    for octave in np.unique(octaves).tolist():
        alike = np.flatnonzero(octaves == octave)
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(octave, n, *b"hold out")))
        places = rng.random((len(alike) // n**2 + 1, n)).argsort(axis=1).ravel()
        group, place = np.divmod(np.arange(len(alike)), n)
        chosen[alike] = place == places[group]
    return chosen
