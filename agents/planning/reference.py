"""A scale for returns on a known model, and the one definition of "solved"."""

from __future__ import annotations

import math
from dataclasses import dataclass

from agents.core.evaluation import evaluate
from agents.planning.limits import MAX_EPISODES, MAX_HORIZON
from agents.planning.returns import blind_return, counted_steps, effective_horizon, random_return
from agents.planning.search import checked_limits, solve
from pomdp_gym._checks import whole_number
from pomdp_gym.env import POMDPEnv
from pomdp_gym.model import POMDP

SOLVED = 0.95  # of the way from the blind baseline to the planner


@dataclass(frozen=True)
class ReferenceReturns:
    """The exact returns of the random and the blind baseline, and the sampled one of the planner's.

    Without a `blind` return, the random policy's stands for it.
    """

    random: float
    planner: float
    planner_stderr: float
    blind: float = math.nan

    def __post_init__(self) -> None:
        if math.isnan(self.blind):
            object.__setattr__(self, "blind", self.random)

    def score(self, value: float) -> float:
        """`value` on the scale from random (0) to planner (1). An agent can score above 1.

        NaN if the planner is not clearly better than random, for then there is no scale.
        """
        return (value - self.random) / self._span(self.random)

    def blind_score(self, value: float) -> float:
        """`value` on the scale from the blind baseline (0) to the planner (1), or NaN without a scale."""
        return (value - self.blind) / self._span(self.blind)

    def solved_mark(self, share: float = SOLVED) -> float:
        """The return from which an agent has solved the model, or NaN without a scale."""
        return self.blind + share * self._span(self.blind)

    def _span(self, origin: float) -> float:
        noise = 3 * self.planner_stderr + 1e-9 * abs(origin)
        return self.planner - origin if self.planner - origin > noise else math.nan


def reference_returns(
    model: POMDP,
    horizon: int | None,
    discount: float | None = None,
    iterations: int = 50,
    episodes: int = 10_000,
    seed: int = 0,
) -> ReferenceReturns:
    """The ends of the scales, for episodes of at most `horizon` steps. The result is reproducible.

    Returns are discounted by `discount`, the model's by default. The planner always uses the model's.
    """
    checked_limits(model, None, iterations)
    episodes = whole_number("episodes", episodes, least=2, most=MAX_EPISODES)
    discount = model.discount if discount is None else discount
    steps = played_steps(horizon, discount)
    random, blind = random_return(model, horizon, discount), blind_return(model, horizon, discount)
    plan = solve(model, iterations=iterations, seed=seed)
    result = evaluate(plan, POMDPEnv(model), episodes, seed, discount=discount, horizon=steps)
    return ReferenceReturns(random, result.mean, result.stderr, blind)


def played_steps(horizon: int | None, discount: float) -> int:
    """Where to cut a sampled episode. Without a time limit, that leaves out a millionth of the weight."""
    steps = counted_steps(horizon, discount)
    if horizon is not None:
        return steps
    return whole_number(f"the horizon of discount {discount}", effective_horizon(discount), most=MAX_HORIZON)
