"""How much an agent explores and how large its steps are, and the envs that act at random."""

from typing import NamedTuple

import numpy as np

from agents.recurrent.actions import Actions
from agents.recurrent.rollout import Overrides
from agents.recurrent.settings import ExplorationSettings

HALVING_UPDATES, LEAST_STEP = 1100, 0.16
LASTING_BONUS, LASTING_BARRIER = 0.002, 0.002  # so that an action that has died out can come back
# Once a policy always reads a cue, nothing shows what skipping it costs. So some exploration stays.
DECIDED_LEVEL, UNDECIDED_LEVEL, INDECISION_RATE = 0.25, 0.75, 0.05


class Pace(NamedTuple):
    """Factors from 0 to 1 on the settings, for one rollout and its update."""

    step: float  # of the step sizes, with `anneal`
    exploration: float  # of the random actions and the curiosity
    fading: float  # of the barrier


def pace_after(settings: ExplorationSettings, n_updates: int, indecision: float) -> Pace:
    """`indecision` is the policy's recent entropy, as a share of the uniform policy's."""
    step = max(LEAST_STEP, 1 / (1 + (n_updates / HALVING_UPDATES) ** 3))
    fading = max(LASTING_BARRIER, 1 / (1 + (n_updates / settings.barrier_updates) ** 8))
    return Pace(step, DECIDED_LEVEL + (UNDECIDED_LEVEL - DECIDED_LEVEL) * indecision, fading)


def random_actions(
    settings: ExplorationSettings,
    shape: tuple[int, int],
    space: Actions,
    level: float,
    rng: np.random.Generator,
) -> Overrides:
    """The random actions of the next rollout, [T, N].

    The envs' rates of random actions are spread as widely as their mean allows. Every other env holds an
    action for a heavy-tailed time (Dabney et al., 2021), and so gets to the far end of a corridor.
    """
    n_steps, n_envs = shape
    share = settings.random_share * level
    if not share:
        return Overrides(np.zeros(shape, bool), space.blank(*shape))
    rates = share + min(share, 1 - share) * (np.linspace(1, -1, n_envs) if n_envs > 1 else 0)
    mask, actions = rng.random(shape) < rates, space.random(rng, shape)
    for env in range(1, n_envs, 2):
        held = np.arange(n_steps).repeat(np.minimum(rng.zipf(2, n_steps), settings.longest_repeat))[:n_steps]
        mask[:, env], actions[:, env] = mask[held, env], actions[held, env]
    return Overrides(mask, actions)
