"""Exact returns of policies that reduce a model to a Markov chain with rewards."""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from agents.planning.limits import MAX_HORIZON
from pomdp_gym._checks import whole_number
from pomdp_gym.model import POMDP, need_table

ROUNDING = 1e-17  # a share of the discount's weight that cannot change a sum of doubles


def random_return(model: POMDP, horizon: int | None, discount: float | None = None) -> float:
    """The exact return of the uniform random policy over `horizon` steps, or without a limit if None."""
    need_table(model, "an exact return")
    step = sum(map(model.continuation_matrix, range(model.n_actions))) / model.n_actions
    return _chain_return(model, step, model.expected_reward.mean(axis=1), horizon, discount)


def blind_return(model: POMDP, horizon: int | None, discount: float | None = None) -> float:
    """The exact return of the blind baseline: the best of the random policy and each repeated action."""
    need_table(model, "an exact return")
    repeating = (
        _chain_return(model, model.continuation_matrix(action), reward, horizon, discount)
        for action, reward in enumerate(model.expected_reward.T)
    )
    return max(random_return(model, horizon, discount), *repeating)


def effective_horizon(discount: float, left_out: float = 1e-6) -> int:
    """The steps that carry all but `left_out` of the discount's weight, for a discount below 1."""
    return math.ceil(math.log(left_out, discount)) if discount > 0 else 1


def counted_steps(horizon: int | None, discount: float) -> int:
    """The steps that can change a return: `horizon`, or fewer if the discount has vanished by then."""
    _check_discount(horizon, discount)
    steps = MAX_HORIZON if horizon is None else whole_number("horizon", horizon, most=MAX_HORIZON)
    return steps if discount == 1 else min(steps, effective_horizon(discount, ROUNDING))


def _check_discount(horizon: int | None, discount: float) -> None:
    if not 0 <= discount <= 1 or (discount == 1 and horizon is None):
        raise ValueError(f"discount is {discount}; it should lie in [0, 1], and below 1 without a horizon")


def _chain_return(
    model: POMDP, step: sparse.csr_array, reward: np.ndarray, horizon: int | None, discount: float | None
) -> float:
    discount = model.discount if discount is None else discount
    _check_discount(horizon, discount)
    step = discount * step
    if horizon is None:
        return float(model.start @ spsolve(sparse.eye_array(model.n_states, format="csr") - step, reward))
    values = np.zeros(model.n_states)
    for _ in range(counted_steps(horizon, discount)):
        values = reward + step @ values
    return float(model.start @ values)
