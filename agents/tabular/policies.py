"""Periodic policies: reading one off a Q table, and its exact value."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from agents.tabular.agent_state import AgentState
from agents.tabular.checks import indices, numbers, periodic_policy
from agents.tabular.joint import Joint, check_discount, fixed_point, make_joint, model_state_update
from pomdp_gym._checks import whole_number
from pomdp_gym.model import POMDP

TIE = 1e-9  # relative to a row's largest |Q|


def greedy(q: ArrayLike) -> np.ndarray:
    """The best action of each row of `q` [..., A], or the first of those that tie up to rounding.

    NaN, which marks an unvisited entry of a limit, counts as 0: a learner's entries start there.
    """
    return with_exact_ties(np.where(np.isnan(q), 0.0, q)).argmax(axis=-1)


def with_exact_ties(q: np.ndarray) -> np.ndarray:
    """`q`, with the entries that are a row's best up to rounding set to that best."""
    best = q.max(axis=-1, keepdims=True)
    largest = np.abs(q).max(axis=-1, keepdims=True, where=q > -np.inf, initial=0)
    return np.where(q >= best - TIE * largest, best, q)


def learned_policy(q: np.ndarray, temperature: float) -> np.ndarray:
    """Probabilities [..., A]: the softmax of Q / temperature, which is greedy at temperature 0."""
    return softmax(q / temperature, axis=-1) if temperature else _one_hot(greedy(q), q.shape[-1])


def policy_value(
    model: POMDP, actions: ArrayLike, agent_state: AgentState = None, horizon: int | None = None
) -> float:
    """The exact discounted return of `actions` [L, Z], or of probabilities [L, Z, A], from the start."""
    memory = model_state_update(model, agent_state)
    given = numbers("actions", actions)
    if given.ndim == 2:
        if given.shape[1] != memory.size or not len(given):
            raise ValueError(f"actions has shape {given.shape}; it should be (L, {memory.size})")
        given = _one_hot(indices("actions", given, model.n_actions), model.n_actions)
    policy = periodic_policy("actions", given, (None, memory.size, model.n_actions))
    if horizon is None:
        check_discount(model)
    else:
        whole_number("horizon", horizon)
    return joint_value(make_joint(model, memory, len(policy)), policy, model.discount, horizon)


def joint_value(joint: Joint, policy: np.ndarray, discount: float, horizon: int | None) -> float:
    chain, reward = discount * joint.chain(policy), joint.mean(joint.reward, policy)
    if horizon is None:
        values = fixed_point(chain, reward)
    else:
        values = np.zeros_like(reward)
        for _ in range(horizon):
            previous, values = values, reward + chain @ values
            if np.array_equal(previous, values):
                break
    return float(joint.start @ values[: len(joint.start)])


def _one_hot(actions: np.ndarray, n_actions: int) -> np.ndarray:
    return (actions[..., None] == np.arange(n_actions)).astype(float)
