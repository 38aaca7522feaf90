"""A cautious policy for a fit, and an honest interval for its return.

A plan seeks out what the log never tried, and no resampling of the log can show what happens there. So an
action that was tried n times in a state is taken to lead somewhere unknown with a chance of about 1 / n. From
there, every step pays the log's worst reward for the plan and the lower end, and its best for the upper end,
and episodes end at the log's own rate.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from agents.latent.advice.advice import Advice, Experiment
from agents.latent.advice.logged import logged_returns, stretches
from agents.latent.advice.trial import Candidate, Playout, draw_rival
from agents.latent.fitted import FittedModel
from agents.latent.parameters import Factors, normalized
from agents.latent.settings import MAX_HORIZON
from agents.latent.solution import plan_along_episodes
from agents.latent.training import Trainer
from agents.planning.point_based import DenseModel

LONGEST_DEFAULT_HORIZON = 1000
NEGLIGIBLE_WEIGHT = 1e-3  # of the discount, from which steps are not simulated
N_RIVALS = 10  # of each of two kinds
N_PLAYED = 400, 2000  # the fewest and the most episodes in each
N_WALKS = 60
DOUBT = 0.5  # an action that was tried n times leads to the unknown with the chance DOUBT / (DOUBT + n)
FEW_EPISODES_DOUBT = 20  # over their number, it adds to DOUBT in the interval: a few miss whole states
N_EXPERIMENTS = 3


class Unknown(NamedTuple):
    """What may follow an action that the log hardly tried."""

    worst: float
    best: float
    going_on: float  # the chance that a step does not end its episode

    def cautious(self, model: DenseModel, tried: np.ndarray) -> DenseModel:
        # Without endings, a constant changes no choice, and a large one would drown the rest in float32.
        offset = self.worst if self.going_on == 1 else 0.0
        doubt, value = DOUBT / (DOUBT + tried), (self.worst - offset) / (1 - model.discount * self.going_on)
        return model._replace(
            transition=(model.transition * (1 - doubt[:, :, None])).astype(np.float32),
            reward=((1 - doubt) * (model.reward - offset) + doubt * value).astype(np.float32),
        )

    def returns(self, trial: Playout, weights: np.ndarray, doubt: float) -> list[float]:
        """The mean return if the unknown pays the worst, if there is none, and if it pays the best."""
        known = np.cumprod(1 - doubt / (doubt + trial.tried), axis=0)
        entering = np.diff(1 - known.mean(axis=1), prepend=0)
        lost = weights @ np.convolve(entering, self.going_on ** np.arange(len(weights)))[: len(weights)]
        earned = weights @ (known * trial.rewards).mean(axis=1)
        return [earned + lost * self.worst, weights @ trial.rewards.mean(axis=1), earned + lost * self.best]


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
    extremes = np.append(episodes.rewards, 0) if episodes.terminated.any() else episodes.rewards
    unknown = Unknown(extremes.min(), extremes.max(), 1 - episodes.terminated.sum() / episodes.n_steps)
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
        returns[reads_actions, i] = unknown.returns(trial, weights, doubt)
        visits += normalized(trial.visits) / (2 * N_RIVALS)
    plain, wary = returns
    means = plain.mean(axis=0)
    margins = stdtrit(N_RIVALS - 1, 0.95) * plain.std(axis=0, ddof=1) * (1 + 1 / N_RIVALS) ** 0.5
    # One rival may see a habit in chance, so two of those that read actions must agree.
    low = min(means[0] - margins[0], np.sort(wary[:, 0])[1])
    high = max(means[2] + margins[2], np.sort(wary[:, 2])[-2])

    logged = logged_returns(episodes, starts, discount, horizon)
    n = len(logged)
    return Advice(
        low=float(max(low, unknown.worst * weights.sum())),
        estimate=float(means[1]),
        high=float(min(high, unknown.best * weights.sum())),
        logged=float(logged.mean()),
        logged_margin=float(stdtrit(n - 1, 0.95) * logged.std(ddof=1) / n**0.5) if n > 1 else math.inf,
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
