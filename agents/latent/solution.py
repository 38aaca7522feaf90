"""A fitted model together with a plan for it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from agents.latent.corpus import Pieces
from agents.latent.episodes import Episodes
from agents.latent.fitted import FittedModel
from agents.latent.scoring import Reader
from agents.latent.sensors.channels import n_cells
from agents.planning.point_based import AlphaVectors, DenseModel, plan_along

HIGHEST_PLANNING_GAMMA = 0.999
PRIZE_QUANTILE = 0.98


class Solution(NamedTuple):
    fitted: FittedModel
    plan: AlphaVectors
    metrics: dict[str, float]
    steps: int  # that it was made from

    @classmethod
    def ignorant(cls, n_actions: int, n_observations: int) -> Solution:
        plan = AlphaVectors(np.zeros((1, 1), np.float32), np.zeros(1, np.int64))
        return cls(FittedModel.ignorant(n_actions, n_observations), plan, {}, 0)

    @classmethod
    def restore(cls, stored: list, n_actions: int, n_observations: int) -> Solution:
        """From the plain lists that a file gives back."""
        fitted, plan = FittedModel.restore(stored[0]), AlphaVectors(*stored[1])
        # Compiled code does not check its indices.
        if (
            (fitted.n_observations, len(fitted.factors.transition)) != (n_observations, n_actions)
            or fitted.factors.sensors.shape
            != (n_actions + 1, n_cells(fitted.channels), fitted.factors.n_states)
            or plan.vectors.shape != (fitted.factors.n_states, len(plan.actions))
            or not np.isin(plan.actions, range(n_actions)).all()
        ):
            raise ValueError("the state was saved with other observations or actions, or is damaged")
        return cls(fitted, plan, *stored[2:])


def plan_along_episodes(
    model: DenseModel,
    fitted: FittedModel,
    episodes: Episodes,
    rng: np.random.Generator,
    fewest_walks: int = 10,
    seeks_prizes: bool = False,
) -> AlphaVectors:
    """A model from more steps deserves a better plan, so the backups grow with them, up to a limit.

    A plan never finds a reward that none of its walks meets. With `seeks_prizes`, every fourth walk is among
    the episodes with the largest single rewards.
    """
    model = model._replace(discount=min(model.discount, HIGHEST_PLANNING_GAMMA))
    depth = int(min(max(3 / (1 - model.discount), 30), episodes.lengths.max(), 300))
    n_walks = int(np.clip(8 * episodes.n_steps**0.5 / depth, fewest_walks, 80))
    chosen = rng.integers(len(episodes.lengths), size=n_walks)
    if seeks_prizes:
        prizes = np.maximum.reduceat(episodes.rewards, episodes.begins)
        best = np.flatnonzero(prizes >= np.quantile(prizes, PRIZE_QUANTILE))
        chosen[::4] = best[chosen[::4] % len(best)]
    pieces = first_steps(episodes, chosen, depth)
    beliefs = Reader(fitted, episodes, pieces, sees_rewards=model.evidence.shape[1] > 1).beliefs_before()
    return plan_along(model, np.split(beliefs, (pieces.end - pieces.begin).cumsum()[:-1]), depth, rng)


def first_steps(episodes: Episodes, chosen: np.ndarray, most: int) -> Pieces:
    begins, openings = episodes.begins[chosen], episodes.first_observations[chosen]
    ends = begins + episodes.lengths[chosen].clip(max=most)
    return Pieces(begins, ends, openings % (len(episodes.observation_names) + 1), episodes.n_steps + chosen)
