"""Episodes in, a POMDP out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from agents.core.settings import checked
from agents.latent.corpus import FEWEST_PIECES, Corpus, Pieces, cut, one_in
from agents.latent.episodes import Episodes
from agents.latent.fitted import FittedModel
from agents.latent.memoryless import Memoryless
from agents.latent.parameters import normalized
from agents.latent.result import Fit
from agents.latent.scoring import Reader
from agents.latent.search import STATE_COST, StateSearch, standard_error
from agents.latent.settings import DEFAULT_STATES, LatentSettings

TESTED_ONE_IN = 6
MOST_CYCLES, PATIENCE = 30, 6
NOTABLE_GAIN = 5e-4  # nats for each held-out step
FINAL_BUDGET, FINAL_STEPS = 3_000_000, (2, 30)  # steps read, and steps of EM
FEW_TRIALS, NOTABLE_SHARE, MOST_NAMED = 10, 0.1, 5

Progress = Callable[[int, float], Any]


def fit_pomdp(
    episodes: Episodes,
    discount: float = 0.95,
    seed: int = 0,
    max_states: int = DEFAULT_STATES,
    progress: Progress | None = None,
) -> Fit:
    """Fit a POMDP, with as many states as held-out episodes support.

    `progress(states, log_likelihood)` is called after each cycle of splitting and merging states.
    """
    if not isinstance(episodes, Episodes):
        raise ValueError(f"episodes is a {type(episodes).__name__}; give an Episodes, as from read_log(path)")
    if episodes.n_steps < FEWEST_PIECES:
        raise ValueError(f"there are {episodes.n_steps} steps; a fit needs at least {FEWEST_PIECES}")
    discount, seed = (
        checked("discount", discount, float, least=0, most=1),
        checked("seed", seed, int, least=0),
    )
    max_states = LatentSettings(max_states=max_states).max_states
    rng, pieces = np.random.default_rng(seed), cut(episodes)
    is_tested = one_in(TESTED_ONE_IN, pieces, seed)
    corpus = Corpus(episodes, seed, pieces=pieces.take(~is_tested))

    memoryless = Memoryless(corpus)
    search = _searched(corpus, max_states, rng, progress)
    gain, margin = _gain(search, memoryless)
    if gain < margin and corpus.n_observations > 1:  # a state for each symbol may be a start with no way back
        other = _searched(corpus, max_states, rng, progress, one_state=True)
        search = max(search, other, key=lambda s: _gain(s, memoryless)[0] - STATE_COST * s.counts.n_states)
        gain, margin = _gain(search, memoryless)

    n_steps, tested = int(np.clip(FINAL_BUDGET // episodes.n_steps, *FINAL_STEPS)), pieces.take(is_tested)
    plain = _tested(memoryless.finish(corpus, rng)[0], corpus, tested)
    scores = _tested(search.finish(rng, n_steps)[0], search.trainer.corpus, tested)
    # Merging many states by the held-out pieces can fit their noise, which only the tested ones show.
    holds = (scores - plain).sum() > -standard_error(scores - plain) - STATE_COST
    helps, is_level = holds and gain > margin, holds and gain > -margin
    is_smaller = search.counts.n_states < memoryless.n_states
    if helps or (is_level and is_smaller) or memoryless.n_states > max_states:
        search.read(Corpus(episodes, seed, search.channels))
        (fitted, counts), trainer = search.finish(rng, n_steps), search.trainer
    else:
        trainer, scores = memoryless.trainer.on(Corpus(episodes, seed, corpus.channels)), plain
        fitted, counts = memoryless.finish(trainer.corpus, rng)

    warnings = _coverage_warnings(counts.transition.sum(axis=2), episodes.action_names)
    if not helps and episodes.lengths.max() > 1:
        warnings.append(
            "Memory does not help on this log: the fit predicts no better than a model without it."
        )
    if counts.n_states == max_states:
        warnings.append(f"The fit uses all {max_states} states that it may; a higher limit may fit better.")
    lengths = tested.end - tested.begin
    error = standard_error(np.add.reduceat(scores - scores.mean(), lengths.cumsum() - lengths))
    return Fit(
        fitted,
        counts,
        trainer,
        discount,
        seed,
        log_likelihood=float(scores.mean()),
        memoryless_log_likelihood=float(plain.mean()),
        standard_error=error / tested.n_steps,
        warnings=tuple(warnings),
    )


def _searched(
    corpus: Corpus,
    max_states: int,
    rng: np.random.Generator,
    progress: Progress | None,
    one_state: bool = False,
) -> StateSearch:
    search = StateSearch(max_states)
    search.read(corpus, one_state)
    n_reals = sum(column.categories is None for column in corpus.episodes.columns)
    history = [search.log_likelihood]
    for _ in range(MOST_CYCLES):
        before = search.counts
        search.cycle(rng)
        if n_reals > 1 and (search.counts is not before or any(len(c.slopes) for c in search.channels)):
            search.choose_channels(rng)
        history.append(max(search.log_likelihood, history[-1]))
        if progress is not None:
            progress(search.counts.n_states, search.log_likelihood)
        if len(history) > PATIENCE and history[-1] - history[-1 - PATIENCE] < NOTABLE_GAIN:
            break
    search.trim(rng)
    return search


def _gain(search: StateSearch, memoryless: Memoryless) -> tuple[float, float]:
    """In held-out log-likelihood, and the margin within which that may be chance."""
    gains = search.trainer.scores(search.counts) - memoryless.scores
    total = (search.log_likelihood - memoryless.log_likelihood) * search.trainer.corpus.held_out.n_steps
    return total, STATE_COST + standard_error(gains)


def _tested(fitted: FittedModel, corpus: Corpus, pieces: Pieces) -> np.ndarray:
    """The log-likelihood of each step of some pieces that had no part in the fit."""
    return Reader(fitted, corpus.episodes, pieces).log_likelihoods(corpus)


def _coverage_warnings(tried: np.ndarray, action_names: tuple[str, ...]) -> list[str]:
    """`tried` [A, K] counts each action in each state."""
    uncovered = (tried < FEW_TRIALS) @ normalized(tried.sum(axis=0))
    scarce = np.flatnonzero(uncovered > NOTABLE_SHARE)
    if not len(scarce):
        return []
    scarce = scarce[np.argsort(-uncovered[scarce], kind="stable")]
    names = ", ".join(repr(action_names[action]) for action in scarce[:MOST_NAMED])
    more = f" and {len(scarce) - MOST_NAMED} more" if len(scarce) > MOST_NAMED else ""
    subject = f"Action {names} is" if len(scarce) == 1 else f"Actions {names}{more} are"
    return [
        f"{subject} hardly covered: {uncovered.max():.0%} of the steps are in states where "
        f"{action_names[scarce[0]]!r} was tried under {FEW_TRIALS} times. "
        "A plan may exploit the model's guesses."
    ]
