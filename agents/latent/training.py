"""Training a model with a given set of states: by EM, or by gradient ascent on its transitions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from agents.latent.corpus import Corpus, Pieces
from agents.latent.messages import BEAM, add_counts, log_likelihoods
from agents.latent.parameters import (
    PRIOR,
    Factors,
    Sharing,
    estimate,
    estimate_emission,
    estimate_reward,
    estimate_start,
    no_counts,
    normalized,
)
from agents.latent.pooling import best_weights, conditioned, first_weights, pooled, repeated
from agents.latent.sensors.emission import DETAIL_COST, Smoothing, best_smoothings, log_chances

EMISSION_SHARINGS, REWARD_SHARINGS = (0.3, 3.0, 30.0, 300.0, 3000.0), (0.0, 10.0, 1000.0)
SMALLEST_BATCH, LARGEST_BATCH, BATCHES_IN_A_PASS = 3000, 20_000, 16
EM_BATCHES, EM_STEP = 40, 0.6
ASCENT_BATCHES, STEPS_FOR_AN_ASCENT_BATCH = (100, 400), 1500
CONVERGENCE_BUDGET, STEPS_BETWEEN_CHECKS = 5_000_000, 10  # steps read, and steps of EM
MUCH_DATA, COARSE_BEAM = 180_000, 1e-4  # training steps; from there, ascent takes most of the time
ASCENT_RATE, ASCENT_MEMORY = 0.3, 0.7


@dataclass(frozen=True)
class Trainer:
    """Every method takes a model as its counts. `sharing` is the prior of `estimate`."""

    corpus: Corpus
    sharing: Sharing
    smoothings: tuple[Smoothing, ...]  # for each channel
    reads_actions: bool = False  # as evidence on the state, so that states must explain who chose them
    weights: np.ndarray | None = None  # of each condition's own counts; see pooling.py
    possible: np.ndarray | None = None  # [A, K, K']: the transitions that may happen

    @classmethod
    def of(cls, corpus: Corpus) -> Trainer:
        return cls(corpus, Sharing(), tuple(map(Smoothing.first, corpus.channels)))

    def on(self, corpus: Corpus) -> Trainer:
        """For another corpus with the same channels."""
        return replace(self, corpus=corpus)

    def tuned(self, counts: Factors, symbols: bool = False, by_action: bool = False) -> Trainer:
        """With the smoothing of the sensors, and if asked of the `symbols`, that suits the held-out pieces.

        Until the states are known, a sensor that goes `by_action` would hide what they have in common.
        """
        if not (symbols or self.smoothings):
            return self.with_tuned_weights(counts)
        unseen, n = self.step(counts, self.corpus.held_out), self.corpus.conditions.size
        own, held_out = pooled(counts, n), pooled(unseen, n)
        sharing = self._best_sharing(own, held_out) if symbols else self.sharing
        smoothings = best_smoothings(own.sensors, held_out.sensors, self.corpus.channels, by_action)
        return replace(self, sharing=sharing, smoothings=smoothings).with_tuned_weights(counts, unseen)

    def with_tuned_weights(self, counts: Factors, unseen: Factors | None = None) -> Trainer:
        if self.corpus.conditions.size == 1:
            return self
        unseen = unseen or self.step(counts, self.corpus.held_out)
        return replace(
            self, weights=best_weights(self.average(counts), counts, unseen, self.corpus, self.smoothings)
        )

    def listening(self) -> Trainer:
        """With every channel free to differ between states, as new states need."""
        return replace(self, smoothings=tuple(each._replace(by_state=True) for each in self.smoothings))

    @property
    def has_much_data(self) -> bool:
        return self.corpus.training.n_steps > MUCH_DATA

    def average(self, counts: Factors) -> Factors:
        """The tables of all conditions together."""
        counts = pooled(counts, self.corpus.conditions.size)
        sensors = log_chances(counts.sensors, self.corpus.channels, self.smoothings)
        return self._restricted(estimate(counts, self.corpus.events, self.sharing)._replace(sensors=sensors))

    def tables(self, counts: Factors) -> Factors:
        """Those of each condition, stacked."""
        if self.corpus.conditions.size == 1:
            return self.average(counts)
        weights = first_weights(self.corpus) if self.weights is None else self.weights
        return self._restricted(
            conditioned(self.average(counts), counts, self.corpus, self.smoothings, weights)
        )

    def estimate(self, counts: Factors) -> Factors:
        """`tables`, with all that is evidence on the state that a step leaves in place of the rewards."""
        model, corpus, n = self.tables(counts), self.corpus, self.corpus.conditions.size
        evidence = model.reward if corpus.reads_rewards else np.ones_like(model.reward)
        if self.reads_actions:
            choices = normalized(pooled(counts, n).transition.sum(axis=2) + PRIOR, axis=0).astype(np.float32)
            evidence = evidence * choices[np.tile(corpus.events.action, n)]
        return model._replace(reward=evidence)

    def spread(self, counts: Factors) -> Factors:
        """A step of EM from the counts of all conditions together."""
        n = self.corpus.conditions.size
        shared = repeated(Factors._make(table / n for table in counts), n)
        return replace(self, weights=0 * first_weights(self.corpus)).step(shared)

    def scores(self, counts: Factors) -> np.ndarray:
        """The log-likelihood of each held-out piece."""
        return log_likelihoods(self.estimate(counts), self.corpus, self.corpus.held_out)

    def score(self, counts: Factors) -> float:
        return float(self.scores(counts).sum())

    def step(self, counts: Factors, pieces: Pieces | None = None) -> Factors:
        """One step of full-batch EM, by default on the training pieces."""
        return self._expected_counts(self.estimate(counts), pieces or self.corpus.training)

    def converge(self, counts: Factors) -> Factors:
        """Full-batch EM for as long as the held-out pieces gain by it, within a budget."""
        score = self.score(counts)
        for _ in range(min(CONVERGENCE_BUDGET // self.corpus.training.n_steps, 300) // STEPS_BETWEEN_CHECKS):
            trained = counts
            for _ in range(STEPS_BETWEEN_CHECKS):
                trained = self.step(trained)
            if (new_score := self.score(trained)) < score + 0.01:
                break
            counts, score = trained, new_score
        return counts

    def stepwise_em(self, counts: Factors, rng: np.random.Generator) -> Factors:
        """Move the counts toward those of one batch at a time. Overwrites `counts`."""
        for batch, weight in self._batches(EM_BATCHES, rng):
            model, step = self.estimate(counts), 1.0 if weight == 1 else EM_STEP
            for table in counts:
                table *= 1 - step
            add_counts(model, self.corpus, batch, counts, step * weight)
        return self.step(counts)

    def ascend(self, counts: Factors, rng: np.random.Generator) -> Factors:
        """Adam on the transitions' logits, with the emissions held fixed. Overwrites `counts`.

        EM moves at the pace of the evidence. Adam's steps keep their size where it is faint but steady.
        """
        if (n := self.corpus.conditions.size) > 1:
            return self.step(self.spread(self.on(self.corpus.unconditioned).ascend(pooled(counts, n), rng)))
        model = self.estimate(counts)
        chances, tally = model.transition.reshape(-1), counts.transition.reshape(-1)
        free = np.flatnonzero((chances > 2e-5) & (tally > 0.005))
        row = free // counts.n_states
        mass, logits = np.bincount(row, chances[free])[row], np.log(chances[free])
        mean, square = np.zeros((2, len(free)))
        beam = COARSE_BEAM if self.has_much_data else BEAM
        n_batches = int(np.clip(self.corpus.training.n_steps / STEPS_FOR_AN_ASCENT_BATCH, *ASCENT_BATCHES))
        for i, (batch, weight) in enumerate(self._batches(n_batches, rng), 1):
            tally[free] = 0
            for table in (counts.start, counts.emission, counts.reward):
                table *= ASCENT_MEMORY
            add_counts(model, self.corpus, batch, counts, (1 - ASCENT_MEMORY) * weight, beam)
            gradient = tally[free] - np.bincount(row, tally[free])[row] * chances[free] / mass
            mean += 0.1 * (gradient - mean)
            square += 0.02 * (gradient**2 - square)
            rate = ASCENT_RATE * min(1, 3 * (1 - i / n_batches))
            logits += rate * mean / (1 - 0.9**i) / (np.sqrt(square / (1 - 0.98**i)) + 0.01)
            weights = np.exp(logits)
            chances[free] = np.maximum(mass * weights / np.bincount(row, weights)[row], 1e-9)
            if i % 2 == 0:
                reward = estimate_reward(counts.reward, self.corpus.events, self.sharing.reward)
                evidence = reward if self.corpus.reads_rewards else model.reward
                model = model._replace(start=estimate_start(counts), reward=evidence)
        return self.step(self._expected_counts(model, self.corpus.training))

    def _restricted(self, model: Factors) -> Factors:
        """A twin of a state, as `split` numbers it, has that state's limits."""
        if self.possible is None:
            return model
        possible = np.tile(self.possible, np.array(model.transition.shape) // self.possible.shape)
        return model._replace(transition=normalized(model.transition * possible))

    def _best_sharing(self, counts: Factors, unseen: Factors) -> Sharing:
        def of_emission(sharing: float) -> float:
            return (unseen.emission * np.log(estimate_emission(counts.emission, sharing))).sum()

        def of_reward(sharing: float) -> float:
            chances = estimate_reward(counts.reward, self.corpus.events, sharing)
            return (unseen.reward * np.log(chances)).sum() - DETAIL_COST * (sharing > 0)

        return Sharing(max(EMISSION_SHARINGS, key=of_emission), max(REWARD_SHARINGS, key=of_reward))

    def _expected_counts(self, model: Factors, pieces: Pieces) -> Factors:
        counts = no_counts(self.corpus, model.n_states)
        add_counts(model, self.corpus, pieces, counts)
        return counts

    def _batches(self, count: int, rng: np.random.Generator) -> Iterator[tuple[Pieces, float]]:
        """Batches of training pieces, each with the weight that scales its counts up to the whole."""
        training = self.corpus.training
        n_pieces, total = len(training.begin), training.n_steps
        size = np.clip(total / BATCHES_IN_A_PASS, SMALLEST_BATCH, LARGEST_BATCH)
        parts = int(np.clip(total / size, 1, n_pieces))
        for i in range(count):
            if i % parts == 0:
                order = rng.permutation(n_pieces)
            batch = training.take(order[i % parts :: parts])
            yield batch, total / batch.n_steps
