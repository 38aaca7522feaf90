"""The yardstick for a fit: a model that predicts from the last observation and the action alone."""

from __future__ import annotations

import numpy as np

from agents.latent.corpus import Corpus, Pieces
from agents.latent.fitted import FittedModel
from agents.latent.messages import log_likelihoods
from agents.latent.parameters import Factors, estimate_reward, no_counts, normalized, pair_totals
from agents.latent.search import STATE_COST
from agents.latent.training import Trainer

STRENGTHS = (0.1, 3.0, 100.0)  # the counts that draw what follows an observation toward what follows any


class Memoryless:
    """The better of two models: one whose state is the last observation, and one with a single state.

    Sensors have no few values that could be states, so with them it is always the second.
    """

    def __init__(self, corpus: Corpus) -> None:
        single = _counts(corpus, corpus.training, np.zeros(corpus.n_symbols + 2, np.int64))
        self.trainer, self._strength = Trainer.of(corpus).tuned(single, symbols=True), 0.0
        self.scores, self.n_states = self.trainer.scores(single), 1
        if corpus.n_observations > 1:
            counts = _counts(corpus, corpus.training, _states(corpus))
            for strength in STRENGTHS:
                scores = log_likelihoods(self._smoothed(counts, corpus, strength), corpus, corpus.held_out)
                if scores.sum() > self.scores.sum() + STATE_COST * (self.n_states == 1):
                    self.scores, self.n_states, self._strength = scores, counts.n_states, strength

    @property
    def log_likelihood(self) -> float:
        """For each held-out step."""
        corpus = self.trainer.corpus
        return float(self.scores.sum() + corpus.held_out_log_density) / corpus.held_out.n_steps

    def finish(self, corpus: Corpus, rng: np.random.Generator) -> tuple[FittedModel, Factors]:
        """The model and its counts from all the pieces of `corpus`."""
        if self.n_states == 1:
            counts = _counts(corpus, corpus.pieces, np.zeros(corpus.n_symbols + 2, np.int64))
            factors = self.trainer.on(corpus).average(counts)
        else:
            counts = _counts(corpus, corpus.pieces, _states(corpus))
            factors = self._smoothed(counts, corpus, self._strength)
        return FittedModel.of(factors, corpus, rng), counts

    def _smoothed(self, counts: Factors, corpus: Corpus, strength: float) -> Factors:
        arrivals = normalized(counts.transition.sum(axis=1, keepdims=True) + 0.5)
        transition = normalized(counts.transition + strength * arrivals).astype(np.float32)
        overall = estimate_reward(
            counts.reward.sum(axis=1, keepdims=True), corpus.events, self.trainer.sharing.reward
        )
        reward = (counts.reward + strength * overall) / (pair_totals(counts.reward, corpus.events) + strength)
        return (
            Trainer.of(corpus)
            .estimate(counts)
            ._replace(transition=transition, reward=reward.astype(np.float32))
        )


def _states(corpus: Corpus) -> np.ndarray:
    """The state that each symbol leads to, and then that after no first observation and after a cut."""
    occurs = np.zeros(corpus.n_symbols + 2, bool)
    occurs[corpus.events.symbol] = occurs[_openings(corpus, corpus.pieces)] = True
    return (occurs.cumsum() - 1).clip(min=0)


def _openings(corpus: Corpus, pieces: Pieces) -> np.ndarray:
    has_none = pieces.opening >= corpus.n_observations
    return pieces.opening + has_none * (corpus.n_symbols - corpus.n_observations)


def _counts(corpus: Corpus, pieces: Pieces, states: np.ndarray) -> Factors:
    counts, steps, lengths = no_counts(corpus, states.max() + 1), pieces.steps, pieces.end - pieces.begin
    events = corpus.steps[steps]
    actions, symbols = corpus.events.action[events], corpus.events.symbol[events]
    after = states[symbols]
    before = np.roll(after, 1)
    before[lengths.cumsum() - lengths] = states[_openings(corpus, pieces)]
    openings = np.arange(corpus.n_observations + 2)
    counts.start[openings, states[_openings(corpus, pieces._replace(opening=openings))]] = len(steps)
    np.add.at(counts.transition, (actions, before, after), 1)
    np.add.at(counts.emission, (actions, symbols, after), 1)
    np.add.at(counts.reward, (events, before), 1)
    np.add.at(counts.sensors, (actions[:, None], corpus.cells[steps], after[:, None]), 1)
    np.add.at(counts.sensors[-1], (corpus.cells[pieces.opening_row], 0), 1)  # sensors have one state
    return counts
