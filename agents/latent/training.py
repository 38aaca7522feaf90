"""Training a model with a given set of states: by EM, or by gradient ascent on its transitions."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from agents.latent.corpus import Corpus, Pieces
from agents.latent.messages import BEAM, add_counts, log_likelihoods
from agents.latent.parameters import (
    Factors,
    estimate,
    estimate_emission,
    estimate_reward,
    estimate_start,
    no_counts,
)

SHARINGS = (0.3, 3.0, 30.0, 300.0, 3000.0)
SMALLEST_BATCH, LARGEST_BATCH, BATCHES_IN_A_PASS = 3000, 20_000, 16
EM_BATCHES, EM_STEP = 40, 0.6
ASCENT_BATCHES, STEPS_FOR_AN_ASCENT_BATCH = (100, 400), 1500
CONVERGENCE_BUDGET, STEPS_BETWEEN_CHECKS = 5_000_000, 10  # steps read, and steps of EM
MUCH_DATA, COARSE_BEAM = 180_000, 1e-4  # training steps; from there, ascent takes most of the time
ASCENT_RATE, ASCENT_MEMORY = 0.3, 0.7


class Trainer:
    """Every method takes a model as its counts. `sharing` is the prior of `estimate`."""

    def __init__(self, corpus: Corpus, sharing: float) -> None:
        self.corpus, self.sharing = corpus, sharing

    @property
    def has_much_data(self) -> bool:
        return self.corpus.training.n_steps > MUCH_DATA

    def estimate(self, counts: Factors) -> Factors:
        return estimate(counts, self.corpus.events, self.sharing)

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

    def choose_sharing(self, counts: Factors) -> None:
        unseen = self.step(counts, self.corpus.held_out).emission
        self.sharing = max(
            SHARINGS, key=lambda s: (unseen * np.log(estimate_emission(counts.emission, s))).sum()
        )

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
                model = model._replace(
                    start=estimate_start(counts), reward=estimate_reward(counts.reward, self.corpus.events)
                )
        return self.step(self._expected_counts(model, self.corpus.training))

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
