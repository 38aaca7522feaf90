"""The search for latent states: split them, train, and merge those that held-out episodes do not need."""

from __future__ import annotations

from typing import Any

import numpy as np

from agents.latent.corpus import NO_EVENTS, Corpus, Events
from agents.latent.fitted import FittedModel
from agents.latent.messages import merge_costs
from agents.latent.parameters import Factors
from agents.latent.states import blurred, cheapest_pairs, merge, split, with_states_for_new_symbols
from agents.latent.training import SHARINGS, Trainer

STATE_COST = 2.0  # the held-out log-likelihood that a state must earn, in nats
BLUR = 0.2
TRIM_MISSES = 3


def hidden_bit(counts: Factors, trainer: Trainer, rng: np.random.Generator) -> Factors:
    """Twins that keep to their side, so that they can carry one more bit of memory."""
    return trainer.stepwise_em(split(blurred(counts, BLUR), stay=0.98, noise=0.5, rng=rng), rng)


def mixing_twins(counts: Factors, trainer: Trainer, rng: np.random.Generator) -> Factors:
    """Twins that often change sides, so that each pair can find a distinction of its own."""
    return trainer.stepwise_em(split(blurred(counts, BLUR), stay=0.6, noise=0.5, rng=rng), rng)


def slow_split(counts: Factors, trainer: Trainer, rng: np.random.Generator) -> Factors:
    """A hidden bit between twins that look alike. It finds faint effects, which the noise of EM hides."""
    return trainer.ascend(split(counts, stay=0.98, noise=0.3, rng=rng, alike=True), rng)


SPLITS = (hidden_bit, slow_split, mixing_twins, slow_split)  # in turn


class StateSearch:
    """Holds the best counts so far, which come from the training pieces alone. Call `read` first."""

    _trainer: Trainer
    _score: float

    def __init__(self, max_states: int) -> None:
        self.max_states, self._cycles = max_states, 0
        self.counts = Factors(np.zeros((0, 0)), np.zeros((0, 0, 0)), np.zeros((0, 0, 0)), np.zeros((0, 0)))
        self._events, self._sharing = NO_EVENTS, SHARINGS[1]

    @property
    def log_likelihood(self) -> float:
        """For each held-out step."""
        return self._score / self._trainer.corpus.held_out.n_steps

    def read(self, corpus: Corpus) -> None:
        """Begin on a corpus, or go on with one that extends the last."""
        reward = np.zeros((len(corpus.events.action), self.counts.n_states))
        np.add.at(reward, corpus.locate(self._events), self.counts.reward)
        counts = with_states_for_new_symbols(self.counts._replace(reward=reward), corpus, self.max_states)
        self._trainer = trainer = Trainer(corpus, self._sharing)
        self.counts = trainer.step(trainer.step(counts))
        trainer.choose_sharing(self.counts)
        self._events, self._sharing, self._score = corpus.events, trainer.sharing, trainer.score(self.counts)

    def cycle(self, rng: np.random.Generator, faint: bool = False) -> None:
        """Split, train and merge. The result is kept if the held-out pieces favor it.

        With `faint`, only faint effects are thought to be left, and the split is the slow one.
        """
        trainer = self._trainer
        splits = (slow_split,) if faint else SPLITS
        twins = splits[self._cycles % len(splits)](self.counts, trainer, rng)
        self._cycles += 1
        counts = trainer.step(self._shrink(twins))
        score = trainer.score(counts)
        if score - self._score > STATE_COST * (counts.n_states - self.counts.n_states):
            self.counts, self._score = counts, score

    def trim(self, rng: np.random.Generator) -> None:
        """Merge a few states and train again, for as long as the fit stays within a standard error of now.

        That removes a state that is a mixture of others, which no merge does without a loss at first.
        """
        trainer, corpus, n_states = self._trainer, self._trainer.corpus, self.counts.n_states
        self.counts = trainer.converge(self.counts)
        best = trainer.scores(self.counts)
        self._score, counts, misses = float(best.sum()), self.counts, 0
        while counts.n_states > 1 and misses < TRIM_MISSES:
            costs = merge_costs(trainer.estimate(counts), corpus, corpus.held_out, counts)
            pairs = cheapest_pairs(costs, -np.inf, at_least=1 + counts.n_states // 32)
            counts = trainer.converge(trainer.stepwise_em(merge(counts, pairs), rng))
            losses, misses = best - trainer.scores(counts), misses + 1
            if losses.sum() < STATE_COST * (n_states - counts.n_states) + losses.std() * len(losses) ** 0.5:
                self.counts, self._score, misses = counts, float((best - losses).sum()), 0

    def finish(self) -> tuple[FittedModel, Factors]:
        """The model and its counts after training on the held-out pieces too. The search can go on."""
        trainer, corpus = self._trainer, self._trainer.corpus
        counts = trainer.step(trainer.step(self.counts, corpus.pieces), corpus.pieces)
        openings = np.bincount(corpus.pieces.opening, minlength=corpus.n_observations + 2)[:-1]
        return FittedModel(trainer.estimate(counts), corpus.events, openings), counts

    def state_dict(self) -> dict[str, Any]:
        return {
            "counts": self.counts,
            "events": self._events,
            "sharing": self._sharing,
            "cycles": self._cycles,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.counts, self._events = Factors(*state["counts"]), Events(*state["events"])
        self._sharing, self._cycles = state["sharing"], state["cycles"]

    def _shrink(self, counts: Factors) -> Factors:
        """Merge in passes. The costs are estimates, so each pass is checked, and halved until it holds."""
        trainer, corpus = self._trainer, self._trainer.corpus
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
