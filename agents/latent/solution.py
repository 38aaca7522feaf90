"""A fitted model together with a plan for it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from agents.latent.episodes import Episodes
from agents.latent.fitted import FittedModel
from agents.planning.point_based import AlphaVectors, Walk, plan_along

HIGHEST_PLANNING_GAMMA = 0.999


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
        fitted, plan = FittedModel.restore(*stored[0]), AlphaVectors(*stored[1])
        # Compiled code does not check its indices.
        if (
            (fitted.n_observations, len(fitted.factors.transition)) != (n_observations, n_actions)
            or plan.vectors.shape != (fitted.factors.n_states, len(plan.actions))
            or not np.isin(plan.actions, range(n_actions)).all()
        ):
            raise ValueError("the state was saved with other observations or actions, or is damaged")
        return cls(fitted, plan, *stored[2:])


def plan_along_episodes(
    fitted: FittedModel, discount: float, episodes: Episodes, rng: np.random.Generator
) -> AlphaVectors:
    """A model from more steps deserves a better plan, so the backups grow with them, up to a limit."""
    model = fitted.dense(min(discount, HIGHEST_PLANNING_GAMMA))
    depth = int(min(max(3 / (1 - model.discount), 30), episodes.lengths.max(), 300))
    n_walks = int(np.clip(8 * episodes.n_steps**0.5 / depth, 10, 80))
    ends, walks = episodes.lengths.cumsum(), []
    for i in rng.integers(len(ends), size=n_walks):
        steps = slice(ends[i] - episodes.lengths[i], ends[i])
        belief = fitted.factors.start[episodes.first_observations[i]]
        walks.append(Walk(belief, episodes.actions[steps][:depth], episodes.observations[steps][:depth]))
    return plan_along(model, walks, depth, rng)
