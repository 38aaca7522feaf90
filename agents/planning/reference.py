"""A scale for returns on a known model: 0 is the uniform random policy, and 1 the planner's."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from agents.evaluation import evaluate
from agents.planning.search import solve
from pomdp_gym._checks import whole_number
from pomdp_gym.env import POMDPEnv
from pomdp_gym.model import POMDP


@dataclass(frozen=True)
class ReferenceReturns:
    """The random policy's exact return, and the sampled return of the planner's policy."""

    random: float
    planner: float
    planner_stderr: float

    def score(self, value: float) -> float:
        """`value` on the scale from random (0) to planner (1). An agent can score above 1.

        NaN if the planner is not clearly better than random, for then there is no scale.
        """
        span = self.planner - self.random
        noise = 3 * self.planner_stderr + 1e-9 * abs(self.random)
        return (value - self.random) / span if span > noise else float("nan")


def random_return(model: POMDP, horizon: int | None, discount: float | None = None) -> float:
    """The exact return of the uniform random policy over `horizon` steps, or without a limit if None."""
    discount = model.discount if discount is None else discount
    if not 0 <= discount <= 1 or (discount == 1 and horizon is None):
        raise ValueError(f"discount is {discount}; it should lie in [0, 1], and below 1 without a horizon")
    step = discount / model.n_actions * sum(map(model.continuation_matrix, range(model.n_actions)))
    reward = model.expected_reward.mean(axis=1)
    if horizon is None:
        return float(model.start @ spsolve(sparse.eye_array(model.n_states, format="csr") - step, reward))
    values = np.zeros(model.n_states)
    for _ in range(whole_number("horizon", horizon)):
        values = reward + step @ values
    return float(model.start @ values)


def effective_horizon(discount: float) -> int:
    """The steps that carry all but a millionth of the discount's weight, for a discount below 1."""
    return math.ceil(math.log(1e-6, discount)) if discount > 0 else 1


def reference_returns(
    model: POMDP,
    horizon: int | None,
    discount: float | None = None,
    iterations: int = 50,
    episodes: int = 10_000,
    seed: int = 0,
) -> ReferenceReturns:
    """Both ends of the scale, for episodes of at most `horizon` steps. The result is reproducible.

    Returns are discounted by `discount`, the model's by default. The planner always uses the model's.
    """
    episodes, random = whole_number("episodes", episodes, least=2), random_return(model, horizon, discount)
    if horizon is None:
        horizon = effective_horizon(model.discount if discount is None else discount)
    plan = solve(model, iterations=iterations, seed=seed)
    result = evaluate(plan, POMDPEnv(model), episodes, seed, discount=discount, horizon=horizon)
    return ReferenceReturns(random, result.mean, result.stderr)
