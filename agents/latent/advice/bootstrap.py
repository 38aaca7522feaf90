"""Other models that the log could also have given."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agents.latent.advice.study import Study
from agents.latent.conditional import ConditionalModel
from agents.latent.corpus import Corpus, Pieces
from agents.latent.fitted import finished
from agents.latent.messages import drawn_states
from agents.latent.parameters import Factors
from agents.latent.search import BLUR
from agents.latent.states import blurred, split

FEW_STATES = 3  # up to here, a model that reads actions has four twins for each state, and not two
STAYS = 0.98, 0.5  # an operator may remember something from long ago, or where the last step came from
MOST_STEPS = 60_000  # of a resampled log
EM_BUDGET, EM_STEPS = 400_000, (12, 40)  # steps read, and steps of EM


class BootstrapModel(NamedTuple):
    """It has the fit's events and cells. Its state k is a twin of the fit's state k modulo K."""

    model: ConditionalModel
    reads_actions: bool
    pieces: Pieces  # the resampled log
    copies: np.ndarray  # how often each of the study's `starts` is in it, scaled to a mean of about 1
    states: np.ndarray  # one that is drawn for each row of `all_readings` in it
    taken: np.ndarray  # [A, twin]: how often each action was
    tried: np.ndarray  # [group, A, K]


def bootstrap_model(study: Study, reads_actions: bool, rng: np.random.Generator) -> BootstrapModel:
    """Train on episodes that are drawn with replacement. More states may find what the fit left out.

    An operator who always remembers something leaves no reward to show that it matters. A model that
    `reads_actions` finds it all the same, and so knows that the other actions were never tried there.
    """
    corpus, counts, n_states = study.corpus, study.counts, study.counts.n_states
    trainer = replace(study.trainer.listening(), reads_actions=reads_actions)
    n_pieces, share = len(corpus.pieces.begin), min(1, MOST_STEPS / corpus.pieces.n_steps)
    drawn = rng.integers(n_pieces, size=int(n_pieces * share))
    pieces = corpus.pieces.take(drawn)
    for _ in range(2 if reads_actions and n_states <= FEW_STATES else 1):
        stay = rng.choice(STAYS) if reads_actions else STAYS[0]
        counts = split(blurred(counts, BLUR), corpus.channels, stay, noise=0.5, rng=rng)
    n_steps = np.clip(EM_BUDGET // pieces.n_steps, *EM_STEPS)
    for step in range(n_steps * (1 + reads_actions)):
        if step == n_steps:  # the twins differ by now, and a rare action may lead elsewhere from each
            anywhere = counts.transition.mean(axis=2, keepdims=True)
            counts = counts._replace(transition=(1 - BLUR) * counts.transition + BLUR * anywhere)
        counts = trainer.step(counts, pieces)
    taken = counts.transition.sum(axis=2).reshape(-1, corpus.n_actions, counts.n_states).sum(axis=0)
    # Actions pin the twins so sharply that what follows a rare one is learned from a handful of steps.
    # Without them, twins that matter to readings or rewards stay apart, and the others share their steps.
    trainer = replace(trainer, reads_actions=False)
    for _ in range(n_steps // 4 if reads_actions else 0):
        counts = trainer.step(counts, pieces)
    fitted = study.model.average
    average = fitted._replace(factors=finished(trainer.average(counts), fitted.openings, fitted.events))
    holders = corpus.pieces.begin.searchsorted(study.starts.begin, "right") - 1
    return BootstrapModel(
        ConditionalModel.of(average, counts, trainer),
        reads_actions,
        pieces,
        np.bincount(drawn, minlength=n_pieces)[holders] / share,
        drawn_states(trainer.estimate(counts), corpus, rng, pieces),
        (taken / share + 1e-9).astype(np.float32),
        tried_actions(counts, corpus, n_states, share),
    )


def tried_actions(counts: Factors, corpus: Corpus, n_states: int, share: float = 1.0) -> np.ndarray:
    """[group, A, K]: how often each action was taken in a state and its twins, in a `share` of the log.

    Groups learn from each other, so a group's own count matters only where it all but never took the action.
    """
    shape = corpus.conditions.n_gaps, corpus.conditions.n_groups, corpus.n_actions, -1, n_states
    own = counts.transition.sum(axis=2).reshape(shape).sum(axis=(0, 3)) / share
    return np.minimum(own.sum(axis=0), (own + own**2))
