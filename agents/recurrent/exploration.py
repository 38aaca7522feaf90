"""How much an agent explores, and the envs that act at random."""

import numpy as np

from agents.recurrent.actions import Actions
from agents.recurrent.rollout import Overrides

LEAST_EPSILON, LONE_EPSILON = 0.03, 0.1
LASTING_BONUS = 0.002  # so that an action that has died out can come back
# Once a policy always reads a cue, nothing shows what skipping it costs. So some exploration stays.
DECIDED_LEVEL, UNDECIDED_LEVEL, ENTROPY_RATE = 0.25, 0.75, 0.05


def level(normalized_entropy: float) -> float:
    """The factor on the random actions, from the policy's recent entropy as a share of the uniform one's."""
    return DECIDED_LEVEL + (UNDECIDED_LEVEL - DECIDED_LEVEL) * normalized_entropy


def spread_rates(mean: float, n_envs: int) -> np.ndarray:
    """A rate of random actions for each env, spread as widely as their mean allows."""
    return mean + min(mean, 1 - mean) * (np.linspace(1, -1, n_envs) if n_envs > 1 else np.zeros(1))


def epsilons(n_envs: int) -> np.ndarray:
    """Q-learning's rate of random actions for each env. They fall from 1 in equal ratios."""
    return np.geomspace(1, LEAST_EPSILON, n_envs) if n_envs > 1 else np.array([LONE_EPSILON])


def random_actions(
    rates: np.ndarray, n_steps: int, longest_repeat: int, space: Actions, rng: np.random.Generator
) -> Overrides:
    """The random actions of the next rollout, [T, N], at each env's own rate.

    Every other env holds an action for a heavy-tailed time (Dabney et al., 2021), and so gets to the far end
    of a corridor.
    """
    shape = n_steps, len(rates)
    if not rates.any():
        return Overrides(np.zeros(shape, bool), space.blank(*shape))
    mask, actions = rng.random(shape) < rates, space.random(rng, shape)
    for env in range(1, len(rates), 2):
        held = np.arange(n_steps).repeat(np.minimum(rng.zipf(2, n_steps), longest_repeat))[:n_steps]
        mask[:, env], actions[:, env] = mask[held, env], actions[held, env]
    return Overrides(mask, actions)
