"""Episodes in, a POMDP out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from agents.core.settings import checked
from agents.latent.corpus import FEWEST_PIECES, Corpus
from agents.latent.episodes import Episodes
from agents.latent.memoryless import memoryless_log_likelihood
from agents.latent.parameters import normalized
from agents.latent.search import StateSearch
from agents.latent.settings import DEFAULT_STATES, LatentSettings
from pomdp_gym._checks import whole_number
from pomdp_gym.model import POMDP

MOST_CYCLES, PATIENCE = 30, 6
NOTABLE_GAIN = 5e-4  # nats for each held-out step
FEW_TRIALS, NOTABLE_SHARE = 10, 0.1


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model. The log-likelihoods are in nats for each held-out step, of its observation and reward.

    `warnings` has a sentence for each action that the episodes hardly cover, and one if states ran out.
    """

    model: POMDP
    log_likelihood: float
    memoryless_log_likelihood: float
    warnings: tuple[str, ...]


def fit_pomdp(
    episodes: Episodes,
    discount: float = 0.95,
    seed: int = 0,
    max_states: int = DEFAULT_STATES,
    progress: Callable[[int, float], None] | None = None,
) -> Fit:
    """Fit a POMDP, with as many states as a held-out third of the episodes supports.

    `progress(states, log_likelihood)` is called after each cycle of splitting and merging states.
    """
    if not isinstance(episodes, Episodes):
        raise ValueError(f"episodes is a {type(episodes).__name__}; give an Episodes, as from read_log(path)")
    if episodes.n_steps < FEWEST_PIECES:
        raise ValueError(f"there are {episodes.n_steps} steps; a fit needs at least {FEWEST_PIECES}")
    checked("discount", discount, float, least=0, most=1)
    max_states = LatentSettings(max_states=max_states).max_states
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    corpus, search = Corpus(episodes, seed), StateSearch(max_states)
    search.read(corpus)
    history = [search.log_likelihood]
    for _ in range(MOST_CYCLES):
        search.cycle(rng)
        history.append(search.log_likelihood)
        if progress is not None:
            progress(search.counts.n_states, history[-1])
        if len(history) > PATIENCE and history[-1] - history[-1 - PATIENCE] < NOTABLE_GAIN:
            break
    search.trim(rng)
    fitted, counts = search.finish()
    warnings = _coverage_warnings(counts.transition.sum(axis=2), episodes.action_names)
    if counts.n_states == max_states:
        warnings.append(f"The fit uses all {max_states} states that it may; a higher limit may fit better.")
    model = fitted.pomdp(discount, episodes.action_names, episodes.observation_names)
    return Fit(model, search.log_likelihood, memoryless_log_likelihood(corpus), tuple(warnings))


def _coverage_warnings(tried: np.ndarray, action_names: tuple[str, ...]) -> list[str]:
    """`tried` [A, K] counts each action in each state."""
    uncovered = (tried < FEW_TRIALS) @ normalized(tried.sum(axis=0))
    return [
        f"Action {name!r} is hardly covered: it was taken {total:,.0f} times, and {share:.0%} of the steps "
        f"are in states where it was tried under {FEW_TRIALS} times. A plan may exploit the model's guesses."
        for name, total, share in zip(action_names, tried.sum(axis=1), uncovered, strict=True)
        if share > NOTABLE_SHARE
    ]
