"""A cautious policy for a fit, and an honest interval for its return."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import stdtrit

from agents.latent.advice.advice import Advice, Experiment
from agents.latent.advice.logged import logged_return, stretches
from agents.latent.advice.trial import Candidate, draw_rival
from agents.latent.advice.unknown import DOUBT, Unknown
from agents.latent.fitted import FittedModel
from agents.latent.parameters import Factors, normalized
from agents.latent.settings import MAX_HORIZON
from agents.latent.solution import plan_along_episodes
from agents.latent.training import Trainer

LONGEST_DEFAULT_HORIZON = 1000
NEGLIGIBLE_WEIGHT = 1e-3  # of the discount, from which steps are not simulated
N_RIVALS = 10  # of each of two kinds
N_PLAYED = 400, 2000  # the fewest and the most episodes in each
N_WALKS = 60
FEW_EPISODES_DOUBT = 20  # over their number, it adds to DOUBT in the interval: a few miss whole states
N_EXPERIMENTS = 3


def recommend(
    fitted: FittedModel,
    counts: Factors,
    trainer: Trainer,
    discount: float,
    horizon: int | None,
    sees_rewards: bool,
    rng: np.random.Generator,
) -> Advice:
    episodes = trainer.corpus.episodes
    if np.ptp(episodes.rewards) == 0:
        raise ValueError("the log has no rewards that differ, so no policy is better than another")
    reach = math.ceil(math.log(NEGLIGIBLE_WEIGHT, max(discount, 1e-9))) if discount < 1 else MAX_HORIZON
    horizon = horizon or min(int(episodes.lengths.max()), reach, LONGEST_DEFAULT_HORIZON)
    weights = discount ** np.arange(horizon)
    weights = np.add.reduceat(weights, range(min(horizon, reach)))  # the last step stands for all after it
    unknown = Unknown.of(episodes, horizon)
    tried = counts.transition.sum(axis=2)

    planning_discount = min(discount, 1 - 1 / (3 * horizon))
    model = unknown.cautious(fitted.dense(planning_discount, sees_rewards), tried)
    plan = plan_along_episodes(model, fitted, episodes, rng, N_WALKS)
    starts = stretches(episodes, horizon)
    candidate = Candidate(fitted, plan, sees_rewards, starts.opening)
    n_played = int(np.clip(episodes.n_steps / len(weights) * 2, *N_PLAYED))  # so that sampling widens little
    doubt = DOUBT + FEW_EPISODES_DOUBT / len(starts.begin)
    returns, visits = np.empty((2, N_RIVALS, 3)), normalized(counts.visits)
    for reads_actions, i in np.ndindex(2, N_RIVALS):
        rival = draw_rival(fitted, counts, trainer, bool(reads_actions), rng)
        trial = candidate.play(rival, n_played, len(weights), rng)
        returns[reads_actions, i] = unknown.returns(trial.rewards, doubt / (doubt + trial.tried), weights)
        visits += normalized(trial.visits) / (2 * N_RIVALS)
    plain, wary = returns
    means = plain.mean(axis=0)
    margins = stdtrit(N_RIVALS - 1, 0.95) * plain.std(axis=0, ddof=1) * (1 + 1 / N_RIVALS) ** 0.5
    # One rival may see a habit in chance, so two of those that read actions must agree.
    low = min(means[0] - margins[0], np.sort(wary[:, 0])[1])
    high = max(means[2] + margins[2], np.sort(wary[:, 2])[-2])

    logged = logged_return(episodes, starts, discount, horizon)
    low, estimate, high = np.clip([low, means[1], high], *unknown.bounds(discount, horizon)).tolist()
    return Advice(
        low=low,
        estimate=estimate,
        high=high,
        logged=logged.mean,
        logged_margin=logged.margin,
        horizon=horizon,
        experiments=_experiments(tried, visits, episodes.action_names),
        candidate=candidate,
        corpus=trainer.corpus,
    )


def _experiments(tried: np.ndarray, visits: np.ndarray, names: tuple[str, ...]) -> tuple[Experiment, ...]:
    """The actions that were tried least, for how often the log and the policy are in each state."""
    order = np.argsort(-(visits / (1 + tried)).ravel(), kind="stable")[:N_EXPERIMENTS]
    pairs = (divmod(place, tried.shape[1]) for place in order.tolist())
    return tuple(Experiment(names[action], state, round(tried[action, state])) for action, state in pairs)
