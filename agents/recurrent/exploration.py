"""Exploration that tunes itself."""

import math

import numpy as np

from agents.recurrent.settings import Settings

FIRST_BONUS, LEAST_BONUS, MOST_BONUS = 0.3, 0.003, 5.0
GAIN = 0.3


def exploration_left(settings: Settings, remaining: float) -> float:
    """Falls from 1 to 0 over the exploring part of the run."""
    return max(0.0, 1 - (1 - remaining) / settings.exploration_fraction)


def tuned_bonus(bonus: float, entropy_share: float, settings: Settings, remaining: float) -> float:
    """The next entropy bonus: larger while the policy's entropy is under its target, and smaller above."""
    target = settings.entropy_start * exploration_left(settings, remaining)
    return min(max(bonus * math.exp(GAIN * (target - entropy_share)), LEAST_BONUS), MOST_BONUS)


def random_action_rates(settings: Settings, n_envs: int, remaining: float) -> np.ndarray:
    """How often each env acts at random."""
    explorer = np.clip(settings.explorer_share * n_envs - np.arange(n_envs), 0, 1)
    return (
        explorer
        * settings.explorer_epsilon
        * (exploration_left(settings, remaining) if settings.decay else 1)
    )
