"""Exploration: an entropy bonus that tunes itself, and envs that act at random."""

import math

import numpy as np

from agents.recurrent.actions import Actions
from agents.recurrent.rollout import Overrides
from agents.recurrent.settings import ExplorationSettings

FIRST_BONUS, LEAST_BONUS, MOST_BONUS = 0.3, 0.003, 5.0
GAIN = 0.3
# Once a policy always reads a cue, nothing shows what skipping it costs. So a little exploration stays.
LASTING = 0.12


def fading(settings: ExplorationSettings, remaining: float) -> float:
    """Falls from 1 to 0 over the exploring part of the run."""
    return max(0.0, 1 - (1 - remaining) / settings.exploration_fraction)


def exploration_level(settings: ExplorationSettings, remaining: float) -> float:
    """The same, but a little stays to the end."""
    return max(LASTING, fading(settings, remaining))


def tuned_bonus(bonus: float, entropy_share: float, settings: ExplorationSettings, remaining: float) -> float:
    """The next entropy bonus: larger while the policy's entropy is under its target, and smaller above."""
    target = settings.entropy_start * fading(settings, remaining)
    return min(max(bonus * math.exp(GAIN * (target - entropy_share)), LEAST_BONUS), MOST_BONUS)


def random_actions(
    settings: ExplorationSettings,
    shape: tuple[int, int],
    space: Actions,
    remaining: float,
    rng: np.random.Generator,
) -> Overrides:
    """The random actions of the next rollout, [T, N].

    The envs' rates of random actions are spread as widely as their mean allows. Every other env holds an
    action for a heavy-tailed time (Dabney et al., 2021), and so gets to the far end of a corridor.
    """
    n_steps, n_envs = shape
    share = settings.random_share * exploration_level(settings, remaining)
    if not share:
        return Overrides(np.zeros(shape, bool), np.zeros((*shape, *space.shape), space.dtype))
    rates = share + min(share, 1 - share) * (np.linspace(1, -1, n_envs) if n_envs > 1 else 0)
    mask, actions = rng.random(shape) < rates, space.random(rng, shape)
    for env in range(1, n_envs, 2):
        held = np.arange(n_steps).repeat(np.minimum(rng.zipf(2, n_steps), settings.longest_repeat))[:n_steps]
        mask[:, env], actions[:, env] = mask[held, env], actions[held, env]
    return Overrides(mask, actions)
