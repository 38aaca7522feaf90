"""The search for latent states: split them, train, and merge those that held-out episodes do not need."""

from __future__ import annotations

from typing import Any

import numpy as np

from agents.latent.corpus import Corpus
from agents.latent.events import NO_EVENTS, Events
from agents.latent.fitted import FittedModel
from agents.latent.messages import drawn_states, merge_costs
from agents.latent.parameters import Factors, Sharing, no_counts
from agents.latent.sensors.channels import Channel
from agents.latent.sensors.emission import Smoothing
from agents.latent.states import blurred, cheapest_pairs, merge, split, with_states_for_new_symbols
from agents.latent.training import Trainer

STATE_COST = 2.0  # the held-out log-likelihood that a state must earn, in nats
FINAL_STATE_COST = 4.0  # more, since the best of many tries on the same pieces gains by chance too
BLUR = 0.2
TRIM_MISSES = 3


def hidden_bit(counts: Factors, trainer: Trainer, rng: np.random.Generator) -> Factors:
    """Twins that keep to their side, so that they can carry one more bit of memory."""
    twins = split(blurred(counts, BLUR), trainer.corpus.channels, stay=0.98, noise=0.5, rng=rng)
    return trainer.stepwise_em(twins, rng)


def mixing_twins(counts: Factors, trainer: Trainer, rng: np.random.Generator) -> Factors:
    """Twins that often change sides, so that each pair can find a distinction of its own."""
    twins = split(blurred(counts, BLUR), trainer.corpus.channels, stay=0.6, noise=0.5, rng=rng)
    return trainer.stepwise_em(twins, rng)


def slow_split(counts: Factors, trainer: Trainer, rng: np.random.Generator) -> Factors:
    """A hidden bit between twins that look alike. It finds faint effects, which the noise of EM hides."""
    return trainer.ascend(split(counts, (), stay=0.98, noise=0.3, rng=rng, alike=True), rng)


SPLITS = (hidden_bit, slow_split, mixing_twins, slow_split)  # in turn


def standard_error(terms: np.ndarray) -> float:
    """Of their sum."""
    return float(terms.std() * len(terms) ** 0.5)


class StateSearch:
    """Holds the best counts so far, which come from the training pieces alone. Call `read` first."""

    trainer: Trainer
    _score: float

    def __init__(self, max_states: int) -> None:
        self.max_states, self._cycles = max_states, 0
        self.counts = Factors(*(np.zeros((0,) * n_axes) for n_axes in (2, 3, 3, 2, 3)))
        self.channels: tuple[Channel, ...] = ()
        self._events, self._sharing = NO_EVENTS, Sharing()
        self._smoothings: tuple[Smoothing, ...] = ()

    @property
    def log_likelihood(self) -> float:
        """For each held-out step."""
        corpus = self.trainer.corpus
        return (self._score + corpus.held_out_log_density) / corpus.held_out.n_steps

    def read(self, corpus: Corpus, one_state: bool = False) -> None:
        """Begin on a corpus, or go on with one that extends the last and has its `channels`.

        A new symbol gets a state of its own, unless the search begins with `one_state`.
        """
        reward = np.zeros((len(corpus.events.action), self.counts.n_states))
        np.add.at(reward, corpus.locate(self._events), self.counts.reward)
        most = 1 if one_state else self.max_states
        counts = with_states_for_new_symbols(self.counts._replace(reward=reward), corpus, most)
        trainer = Trainer(corpus, self._sharing, self._smoothings or Trainer.of(corpus).smoothings)
        counts = trainer.step(trainer.step(counts))
        by_action = any(smoothing.sharing for smoothing in self._smoothings)
        self._keep(counts, trainer.tuned(counts, symbols=True, by_action=by_action))

    def cycle(self, rng: np.random.Generator, faint: bool = False) -> None:
        """Split, train and merge. The result is kept if the held-out pieces favor it.

        With `faint`, only faint effects are thought to be left, and the split is the slow one.
        """
        splits, trainer = (slow_split,) if faint else SPLITS, self.trainer.listening()
        twins = splits[self._cycles % len(splits)](self.counts, trainer, rng)
        self._cycles += 1
        trainer = trainer.tuned(twins)
        counts = trainer.step(self._shrink(twins, trainer))
        trainer = trainer.tuned(counts)
        if trainer.score(counts) - self._score > STATE_COST * (counts.n_states - self.counts.n_states):
            self._keep(counts, trainer)

    def choose_channels(self, rng: np.random.Generator) -> None:
        """Choose them anew. What two sensors have in common may be the state's doing, not shared noise."""
        corpus = self.trainer.corpus
        states = drawn_states(self.trainer.estimate(self.counts), corpus, rng)
        corpus, rows = corpus.with_channels(corpus.channels_given(states)), corpus.rows_read(corpus.training)
        counts = self.counts._replace(sensors=no_counts(corpus, self.counts.n_states).sensors)
        actions = np.append(corpus.episodes.actions, -1)[rows.clip(max=corpus.episodes.n_steps)]
        np.add.at(counts.sensors, (actions[:, None], corpus.cells[rows], states[rows, None]), 1)
        trainer = Trainer(corpus, self._sharing, Trainer.of(corpus).smoothings).tuned(counts)
        counts = trainer.step(trainer.step(counts))
        self._keep(counts, trainer.tuned(counts))

    def trim(self, rng: np.random.Generator) -> None:
        """Merge a few states and train again, for as long as the fit stays within a standard error of now.

        That removes a state that is a mixture of others, which no merge does without a loss at first.
        """
        counts = self.trainer.converge(self.counts)
        self._keep(counts, trainer := self.trainer.tuned(counts, by_action=True))
        corpus, n_states, best, misses = trainer.corpus, counts.n_states, trainer.scores(counts), 0
        while counts.n_states > 1 and misses < TRIM_MISSES:
            costs = merge_costs(trainer.estimate(counts), corpus, corpus.held_out, counts)
            counts = merge(counts, cheapest_pairs(costs, -np.inf, at_least=1 + counts.n_states // 32))
            trainer = trainer.tuned(counts, by_action=True)
            counts = trainer.converge(trainer.stepwise_em(counts, rng))
            trainer = trainer.tuned(counts, by_action=True)
            losses, misses = best - trainer.scores(counts), misses + 1
            if losses.sum() < FINAL_STATE_COST * (n_states - counts.n_states) + standard_error(losses):
                self._keep(counts, trainer)
                misses = 0

    def finish(self, rng: np.random.Generator, steps: int = 2) -> tuple[FittedModel, Factors]:
        """The model and its counts after `steps` of EM on the held-out pieces too. The search can go on."""
        trainer, counts = self.trainer, self.counts
        for _ in range(steps):
            counts = trainer.step(counts, trainer.corpus.pieces)
        return FittedModel.of(trainer.estimate(counts), trainer.corpus, rng), counts

    def state_dict(self) -> dict[str, Any]:
        return {
            "counts": self.counts,
            "events": self._events,
            "channels": self.channels,
            "sharing": self._sharing,
            "smoothings": self._smoothings,
            "cycles": self._cycles,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.counts, self._events = Factors(*state["counts"]), Events(*state["events"])
        self.channels = tuple(Channel(*each) for each in state["channels"])
        self._smoothings = tuple(Smoothing(*each) for each in state["smoothings"])
        self._sharing, self._cycles = Sharing(*state["sharing"]), state["cycles"]

    def _keep(self, counts: Factors, trainer: Trainer) -> None:
        self.counts, self.trainer, self._score = counts, trainer, trainer.score(counts)
        self._events, self.channels = trainer.corpus.events, trainer.corpus.channels
        self._sharing, self._smoothings = trainer.sharing, trainer.smoothings

    def _shrink(self, counts: Factors, trainer: Trainer) -> Factors:
        """Merge in passes. The costs are estimates, so each pass is checked, and halved until it holds."""
        corpus = trainer.corpus
        score = trainer.score(counts)
        while True:
            costs = merge_costs(trainer.estimate(counts), corpus, corpus.held_out, counts)
            excess = counts.n_states - self.max_states
            pairs = cheapest_pairs(costs, STATE_COST, excess)
            while len(pairs):
                merged = merge(counts, pairs)
                new_score = trainer.score(merged)
                if score - new_score < STATE_COST * len(pairs) or len(pairs) <= excess:
                    counts, score = merged, new_score
                    break
                pairs = pairs[: max(len(pairs) // 2, excess)]
            if len(pairs) < counts.n_states / 16 and counts.n_states <= self.max_states:
                return counts
