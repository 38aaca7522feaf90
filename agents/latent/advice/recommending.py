"""A cautious policy for a fit, and an honest interval for its return.

A plan seeks out what the log never tried, and no resampling of the log can show what happens there. So an
action that was tried n times in a place is taken to lead somewhere unknown with a chance of about 1 / n. From
there, every step pays the log's worst reward for the plan and the lower end, and its best for the upper end.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import stdtrit

from agents.latent.advice.advice import Advice, Experiment
from agents.latent.advice.logged import logged_returns, stretches
from agents.latent.advice.trial import Candidate, Trial, draw_rival, habits
from agents.latent.fitted import FittedModel
from agents.latent.parameters import Factors, normalized
from agents.latent.settings import MAX_HORIZON
from agents.latent.solution import plan_along_episodes
from agents.latent.training import Trainer
from agents.planning.point_based import DenseModel

LONGEST_DEFAULT_HORIZON = 1000
NEGLIGIBLE_WEIGHT = 1e-3  # of the discount, from which steps are not simulated
N_RIVALS, N_EPISODES, N_WALKS = 16, 600, 60
DOUBT = 0.5  # an action that was tried n times leads to the unknown with the chance DOUBT / (DOUBT + n)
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
    weights = discount ** np.arange(min(horizon, reach))
    extremes = np.append(episodes.rewards, 0) if episodes.terminated.any() else episodes.rewards
    worst, best, tried = extremes.min(), extremes.max(), counts.transition.sum(axis=2)

    planning_discount = min(discount, 1 - 1 / (3 * horizon))
    model = cautious(fitted.dense(planning_discount, sees_rewards), tried, worst / (1 - planning_discount))
    plan = plan_along_episodes(model, fitted, episodes, rng, N_WALKS)
    starts = stretches(episodes, horizon)
    candidate = Candidate(fitted, plan, sees_rewards, habits(fitted, trainer, sees_rewards), starts)
    returns, visits = [], normalized(counts.visits)
    for _ in range(N_RIVALS):
        trial = candidate.play(draw_rival(fitted, counts, trainer, rng), N_EPISODES, len(weights), rng)
        returns.append(trial_returns(trial, weights, worst, best))
        visits += normalized(trial.visits) / N_RIVALS
    (low, estimate, high), spreads = np.mean(returns, axis=0), np.std(returns, axis=0, ddof=1)
    margins = stdtrit(N_RIVALS - 1, 0.95) * spreads * (1 + 1 / N_RIVALS) ** 0.5

    logged = logged_returns(episodes, starts, discount, horizon)
    n = len(logged)
    return Advice(
        low=float(max(low - margins[0], worst * weights.sum())),
        estimate=float(estimate),
        high=float(min(high + margins[2], best * weights.sum())),
        logged=float(logged.mean()),
        logged_margin=float(stdtrit(n - 1, 0.95) * logged.std(ddof=1) / n**0.5) if n > 1 else math.inf,
        horizon=horizon,
        experiments=_experiments(tried, visits, episodes.action_names),
        candidate=candidate,
        corpus=trainer.corpus,
    )


def cautious(model: DenseModel, tried: np.ndarray, unknown_value: float) -> DenseModel:
    doubt = DOUBT / (DOUBT + tried)
    return model._replace(
        transition=(model.transition * (1 - doubt[:, :, None])).astype(np.float32),
        reward=((1 - doubt) * model.reward + doubt * unknown_value).astype(np.float32),
    )


def trial_returns(trial: Trial, weights: np.ndarray, worst: float, best: float) -> list[float]:
    """The mean return if the unknown pays the worst, if there is no unknown, and if it pays the best."""
    known = np.cumprod(1 - DOUBT / (DOUBT + trial.tried), axis=0)
    earned, unknown = weights @ (known * trial.rewards).mean(axis=1), weights @ (1 - known).mean(axis=1)
    return [earned + unknown * worst, weights @ trial.rewards.mean(axis=1), earned + unknown * best]


def _experiments(tried: np.ndarray, visits: np.ndarray, names: tuple[str, ...]) -> tuple[Experiment, ...]:
    """The actions that were tried least, for how often the log and the policy are in each state."""
    order = np.argsort(-(visits / (1 + tried)).ravel(), kind="stable")[:N_EXPERIMENTS]
    pairs = (divmod(place, tried.shape[1]) for place in order.tolist())
    return tuple(Experiment(names[action], state, round(tried[action, state])) for action, state in pairs)
