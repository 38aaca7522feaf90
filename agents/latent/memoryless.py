"""The yardstick for a fit: a model that predicts from the last observation and the action alone."""

import numpy as np

from agents.latent.corpus import Corpus

STRENGTHS = (0.1, 1.0, 10.0, 100.0, 1000.0, 1e6)


def memoryless_log_likelihood(corpus: Corpus) -> float:
    """For each held-out step. Frequencies are smoothed toward the action's, by the best of STRENGTHS."""
    events, steps, pieces = corpus.events, corpus.steps.astype(np.int64), corpus.pieces
    action, previous = events.action[steps], np.roll(events.symbol[steps], 1)
    previous[pieces.begin] = pieces.opening
    held_out = np.repeat(np.isin(pieces.begin, corpus.held_out.begin), pieces.end - pieces.begin)

    def training_counts(keys: np.ndarray) -> np.ndarray:
        """How often each held-out step's key occurs in training."""
        numbers = np.unique(keys, return_inverse=True)[1] if keys.max() > len(keys) else keys
        return np.bincount(numbers, ~held_out)[numbers[held_out]]

    n_events = np.bincount(events.action)[action[held_out]]
    overall = (training_counts(steps) + 0.5) / (training_counts(action) + 0.5 * n_events)
    joint = training_counts(previous * len(events.action) + steps)
    context = training_counts(previous * corpus.n_actions + action)
    return max(float(np.log((joint + s * overall) / (context + s)).mean()) for s in STRENGTHS)
