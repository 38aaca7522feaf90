"""The search for latent states: split them, train, and merge those that held-out episodes do not need."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from agents.latent.corpus import Corpus, standard_error
from agents.latent.events import NO_EVENTS, Events
from agents.latent.fitted import FittedModel
from agents.latent.messages import drawn_states, merge_costs
from agents.latent.parameters import Factors, Sharing, counts_along
from agents.latent.pooling import pooled
from agents.latent.relevance import choose_conditions, choose_shifts
from agents.latent.sensors.channels import Channel
from agents.latent.sensors.emission import Smoothing
from agents.latent.states import blurred, cheapest_pairs, merge, reordered, split, with_states_for_new_symbols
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
        self._n_conditions = 1
        self._weights: np.ndarray | None = None
        self._possible: np.ndarray | None = None

    @property
    def pooled_counts(self) -> Factors:
        return pooled(self.counts, self._n_conditions)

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
        counts = self.pooled_counts
        np.add.at(reward, corpus.locate(self._events), counts.reward)
        most = 1 if one_state else self.max_states
        counts = with_states_for_new_symbols(counts._replace(reward=reward), corpus.unconditioned, most)
        trainer = self._trainer(corpus, self._smoothings or Trainer.of(corpus).smoothings)
        counts = trainer.step(trainer.spread(counts))
        by_action = any(smoothing.sharing for smoothing in self._smoothings)
        self._keep(counts, trainer.tuned(counts, symbols=True, by_action=by_action))

    def resume(self, corpus: Corpus, states: np.ndarray, rng: np.random.Generator) -> None:
        """Begin with `max_states` states, from a guess at the one in each row of `all_readings`."""
        trainer = Trainer.of(corpus)
        self._keep(counts_along(corpus, corpus.training, states, self.max_states), trainer)
        self._use_states(states)
        for _ in range(2):
            self.choose_conditions(rng)
            self._converge()
        self._keep(self.counts, self.trainer.tuned(self.counts, symbols=True, by_action=True))

    def grow(self, rng: np.random.Generator) -> None:
        """To `max_states` states, though the held-out pieces do not ask for them."""
        while (n_states := min(2 * self.counts.n_states, self.max_states)) > self.counts.n_states:
            trainer, grown = self.trainer.listening(), []
            for twins in (hidden_bit(self.counts, trainer, rng), mixing_twins(self.counts, trainer, rng)):
                costs = merge_costs(trainer.estimate(twins), trainer.corpus, trainer.corpus.training, twins)
                grown.append(
                    trainer.converge(merge(twins, cheapest_pairs(costs, -np.inf, twins.n_states - n_states)))
                )
            self._keep(max(grown, key=trainer.score), trainer)

    def reorder(self, order: np.ndarray) -> None:
        self.counts = reordered(self.counts, order)

    def forbid(self, possible: np.ndarray) -> np.ndarray:
        """Keep to the `possible` transitions from now on. The result is each held-out piece's loss."""
        before, self._possible = self.trainer.scores(self.counts), possible
        trainer = replace(self.trainer, possible=possible)
        self._keep(trainer.converge(trainer.step(self.counts)), trainer)
        return before - trainer.scores(self.counts)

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
        self._use_states(drawn_states(self.trainer.estimate(self.counts), self.trainer.corpus, rng))

    def choose_conditions(self, rng: np.random.Generator) -> None:
        """Choose them anew. What a column of context seemed to do may be the state's doing."""
        if (episodes := self.trainer.corpus.episodes).has_conditions:
            if episodes.columns:
                self.choose_channels(rng)
            trainer, counts = choose_conditions(self.trainer, self.counts)
            self._keep(counts, trainer)

    def trim(self, rng: np.random.Generator) -> None:
        """Merge a few states and train again, for as long as the fit stays within a standard error of now.

        That removes a state that is a mixture of others, which no merge does without a loss at first.
        """
        self._converge()
        counts, trainer = self.counts, self.trainer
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
        return FittedModel.of(trainer.average(counts), trainer.corpus, rng), counts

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

    def _trainer(self, corpus: Corpus, smoothings: tuple[Smoothing, ...]) -> Trainer:
        return Trainer(corpus, self._sharing, smoothings, weights=self._weights, possible=self._possible)

    def _use_states(self, states: np.ndarray) -> None:
        """Choose shifts and channels that suit the readings, if each row shows its one of `states`."""
        corpus = self.trainer.corpus
        if corpus.episodes.context_columns:
            corpus = corpus.with_conditions(corpus.conditions._replace(shifts=choose_shifts(corpus, states)))
        corpus = corpus.with_channels(corpus.channels_given(states))
        sensors = counts_along(corpus, corpus.training, states, self.counts.n_states).sensors
        counts = self.pooled_counts._replace(sensors=sensors)
        trainer = self._trainer(corpus.unconditioned, Trainer.of(corpus).smoothings).tuned(counts).on(corpus)
        counts = trainer.step(trainer.spread(counts))
        self._keep(counts, trainer.tuned(counts))

    def _converge(self) -> None:
        counts = self.trainer.converge(self.counts)
        self._keep(counts, self.trainer.tuned(counts, by_action=True))

    def _keep(self, counts: Factors, trainer: Trainer) -> None:
        self.counts, self.trainer, self._score = counts, trainer, trainer.score(counts)
        self._events, self.channels = trainer.corpus.events, trainer.corpus.channels
        self._sharing, self._smoothings = trainer.sharing, trainer.smoothings
        self._n_conditions, self._weights = trainer.corpus.conditions.size, trainer.weights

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
