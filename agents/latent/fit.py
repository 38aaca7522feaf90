"""Episodes in, a POMDP out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from agents.core.settings import checked
from agents.latent.conditional import ConditionalModel
from agents.latent.conditions import Conditions
from agents.latent.corpus import FEWEST_PIECES, Corpus, Pieces, cut, one_in, standard_error
from agents.latent.episodes import MAX_STEPS, Episodes
from agents.latent.knowledge import Knowledge, Never, States
from agents.latent.memoryless import Memoryless
from agents.latent.parameters import normalized
from agents.latent.pooling import pooled
from agents.latent.predictions import predictions
from agents.latent.relevance import typical_context
from agents.latent.result import Fit
from agents.latent.scoring import Reader, renamed
from agents.latent.search import FINAL_STATE_COST, STATE_COST, StateSearch
from agents.latent.sensors.emission import RowSampler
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
    *,
    states: States = None,
    never: Never = None,
    start_from: Fit | None = None,
) -> Fit:
    """Fit a POMDP, with as many states as held-out episodes support.

    Args:
        progress: Called with the states and the log-likelihood after each cycle of splitting and merging.
        states: Their number, or their names, from the state that pays most to the one that pays least.
        never: For an action, the pairs of states (from, to) between which it never leads.
        start_from: An earlier fit, whose states, names and `never` this one keeps.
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
    known = _knowledge(states, never, start_from, episodes)
    rng, pieces = np.random.default_rng(seed), cut(episodes)
    is_tested = one_in(TESTED_ONE_IN, pieces, seed)
    corpus = Corpus(episodes, seed, (), pieces.take(~is_tested), Conditions(typical_context(episodes)))

    memoryless, warnings = Memoryless(corpus), []
    if start_from is None:
        search = _best_search(corpus, len(known.names) or max_states, memoryless, rng, progress)
        if search.counts.n_states < len(known.names):
            warnings.append(
                f"The log tells only {search.counts.n_states} of the {len(known.names)} states apart, "
                "so the others may not be those that you mean."
            )
            search.grow(rng)
        search.reorder(known.order(search.pooled_counts, corpus.events))
    else:
        search = StateSearch(len(known.names))
        search.resume(corpus, _states_under(start_from, episodes, rng), rng)
    if known.possible is not None:
        losses = search.forbid(known.possible)
        if losses.sum() > FINAL_STATE_COST + standard_error(losses):
            warnings.append("The log shows transitions that `never` rules out, so the fit is worse for it.")

    n_steps, tested = int(np.clip(FINAL_BUDGET // episodes.n_steps, *FINAL_STEPS)), pieces.take(is_tested)
    plain = ConditionalModel.of(*memoryless.finish(corpus, rng), memoryless.trainer)
    model = ConditionalModel.of(*search.finish(rng, n_steps), search.trainer)
    plain_scores, scores = _tested(plain, corpus, tested), _tested(model, search.trainer.corpus, tested)
    # Merging many states by the held-out pieces can fit their noise, which only the tested ones show.
    holds = (scores - plain_scores).sum() > -standard_error(scores - plain_scores) - STATE_COST
    gain, margin = _gain(search, memoryless)
    helps, is_level = holds and gain > margin, holds and gain > -margin
    is_smaller = search.counts.n_states < memoryless.n_states
    conditions = search.trainer.corpus.conditions
    is_informed = bool(known.names or conditions.shifts or conditions.size > 1)
    if helps or is_informed or (is_level and is_smaller) or memoryless.n_states > max_states:
        search.read(Corpus(episodes, seed, search.channels, conditions=conditions))
        (fitted, counts), trainer = search.finish(rng, n_steps), search.trainer
    else:
        trainer = memoryless.trainer.on(Corpus(episodes, seed, corpus.channels, conditions=corpus.conditions))
        (fitted, counts), model, scores = memoryless.finish(trainer.corpus, rng), plain, plain_scores

    tried = pooled(counts, trainer.corpus.conditions.size).transition.sum(axis=2)
    warnings += _coverage_warnings(tried, episodes.action_names)
    if gain < -margin and memoryless.n_states > max_states:
        warnings.append(
            f"The last observation alone predicts better than the fit, "
            f"but needs {memoryless.n_states} states; give a higher limit."
        )
    elif not helps and episodes.lengths.max() > 1:
        warnings.append(
            "Memory does not help on this log: the fit predicts no better than a model without it."
        )
    if counts.n_states == max_states and not known.names:
        warnings.append(f"The fit uses all {max_states} states that it may; a higher limit may fit better.")
    return Fit(
        fitted,
        counts,
        trainer,
        discount,
        seed,
        log_likelihood=float(scores.mean()),
        memoryless_log_likelihood=float(plain_scores.mean()),
        standard_error=standard_error(np.bincount(tested.owners, scores - scores.mean())) / tested.n_steps,
        warnings=tuple(warnings),
        given_names=known.names,
        predictions=predictions(model, episodes, corpus.pieces, tested),
    )


def _knowledge(states: States, never: Never, start_from: Fit | None, episodes: Episodes) -> Knowledge:
    if start_from is None:
        return Knowledge.of(states, never, episodes.action_names)
    if not isinstance(start_from, Fit):
        raise ValueError(f"start_from is a {type(start_from).__name__}; give a Fit, as from Fit.load(path)")
    if never is None:
        never = {
            action: pairs for action, pairs in start_from.never.items() if action in episodes.action_names
        }
    known = Knowledge.of(start_from.state_names, never, episodes.action_names)
    if (
        states is not None
        and states != len(known.names)
        and Knowledge.of(states, None, ()).names != known.names
    ):
        raise ValueError(f"start_from keeps its own states, {', '.join(known.names)}; leave states out")
    return known


def _best_search(
    corpus: Corpus,
    max_states: int,
    memoryless: Memoryless,
    rng: np.random.Generator,
    progress: Progress | None,
) -> StateSearch:
    search = _searched(corpus, max_states, rng, progress)
    gain, margin = _gain(search, memoryless)
    # A state for each symbol may be a start with no way back.
    if gain < margin and corpus.n_observations > 1:
        other = _searched(corpus, max_states, rng, progress, one_state=True)
        return max(search, other, key=lambda s: _gain(s, memoryless)[0] - STATE_COST * s.counts.n_states)
    return search


def _searched(
    corpus: Corpus,
    max_states: int,
    rng: np.random.Generator,
    progress: Progress | None,
    one_state: bool = False,
) -> StateSearch:
    search, episodes = StateSearch(max_states), corpus.episodes
    search.read(corpus, one_state)
    search.choose_conditions(rng)
    n_reals = sum(column.categories is None for column in episodes.columns)
    history = [search.log_likelihood]
    for _ in range(MOST_CYCLES):
        before = search.counts
        search.cycle(rng)
        if search.counts is not before and episodes.has_conditions:
            search.choose_conditions(rng)
        elif n_reals > 1 and (search.counts is not before or any(len(c.slopes) for c in search.channels)):
            search.choose_channels(rng)
        history.append(max(search.log_likelihood, history[-1]))
        if progress is not None:
            progress(search.counts.n_states, search.log_likelihood)
        if len(history) > PATIENCE and history[-1] - history[-1 - PATIENCE] < NOTABLE_GAIN:
            break
    search.trim(rng)
    if episodes.has_conditions:  # fewer states may leave more to the context, which then spares more states
        search.choose_conditions(rng)
        search.trim(rng)
    return search


def _states_under(earlier: Fit, episodes: Episodes, rng: np.random.Generator) -> np.ndarray:
    """For each row of `all_readings`, one that is drawn from an earlier fit's belief."""
    names = earlier.episodes.action_names
    stand_in = np.bincount(earlier.episodes.actions).argmax()  # for an action that is new
    numbers = np.array([names.index(name) if name in names else stand_in for name in episodes.action_names])
    known = replace(episodes, actions=numbers[episodes.actions], action_names=names, masks=None)
    known = renamed(known, earlier.episodes, earlier.context)
    reader = Reader(earlier.conditional, known, cut(known, MAX_STEPS))
    beliefs = np.vstack([reader.beliefs_after(), reader.first_beliefs, reader.first_beliefs[:1]])
    return RowSampler(beliefs)(np.arange(len(beliefs)), rng)


def _gain(search: StateSearch, memoryless: Memoryless) -> tuple[float, float]:
    """In held-out log-likelihood, and the margin within which that may be chance."""
    gains = search.trainer.scores(search.counts) - memoryless.scores
    total = (search.log_likelihood - memoryless.log_likelihood) * search.trainer.corpus.held_out.n_steps
    return total, STATE_COST + standard_error(gains)


def _tested(model: ConditionalModel, corpus: Corpus, pieces: Pieces) -> np.ndarray:
    """The log-likelihood of each step of some pieces that had no part in the fit."""
    return Reader(model, corpus.episodes, pieces).log_likelihoods(corpus)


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
