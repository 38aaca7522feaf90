"""A scale for returns on a known model, and the one definition of "solved"."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from agents.core.digits import without_rounding
from agents.core.evaluation import Evaluation, evaluate
from agents.planning.baselines import affordable_episodes, sampled_baselines, usual_simulations
from agents.planning.limits import MAX_EPISODES, MAX_HORIZON, MAX_ITERATIONS
from agents.planning.online import OnlinePlanner
from agents.planning.plan import Plan
from agents.planning.returns import blind_return, counted_steps, effective_horizon, random_return
from agents.planning.search import longest_horizon, solve
from pomdp_gym._checks import whole_number
from pomdp_gym.env import Model, POMDPEnv
from pomdp_gym.generative import GenerativePOMDP, with_discount
from pomdp_gym.model import POMDP, need_table

SOLVED = 0.95  # of the way from the blind baseline to the planner
LIMIT_MATTERS = 0.01  # the share of the discount's weight that a time limit cuts off
STAND_IN_DISCOUNT = 0.99  # for planning without a horizon where there is no discount
OFFLINE, FINITE, ONLINE = "offline", "finite-horizon", "online"
EXACT, KNOWN = "finite-horizon optimum", "known optimum"


@dataclass(frozen=True)
class ReferenceReturns:
    """The returns of the random policy, the blind baseline and the planner, which `planner_name` names.

    Without a `blind` return, the random policy's stands for it.
    """

    random: float
    planner: float
    planner_stderr: float
    blind: float = math.nan
    planner_name: str = ""

    def __post_init__(self) -> None:
        if math.isnan(self.blind):
            object.__setattr__(self, "blind", self.random)

    def score(self, value: float) -> float:
        """`value` on the scale from random (0) to planner (1). An agent can score above 1.

        NaN if the planner is not clearly better than random, for then there is no scale.
        """
        return without_rounding(value - self.random, value) / self._span(self.random)

    def blind_score(self, value: float) -> float:
        """`value` on the scale from the blind baseline (0) to the planner (1), or NaN without a scale."""
        return without_rounding(value - self.blind, value) / self._span(self.blind)

    def solved_mark(self, share: float = SOLVED) -> float:
        """The return from which an agent has solved the model, or NaN without a scale."""
        return self.blind + share * self._span(self.blind)

    def _span(self, origin: float) -> float:
        noise = 3 * self.planner_stderr + 1e-9 * abs(origin)
        return self.planner - origin if self.planner - origin > noise else math.nan


def reference_returns(
    model: Model,
    horizon: int | None,
    discount: float | None = None,
    iterations: int = 50,
    episodes: int = 10_000,
    seed: int = 0,
) -> ReferenceReturns:
    """The ends of the scales, for episodes of at most `horizon` steps. The result is reproducible.

    Returns are discounted by `discount`, the model's by default. The planner is the one that suits the model
    and the horizon. An online one gets simulations in proportion to `iterations`, and plays fewer episodes.
    """
    iterations = whole_number("iterations", iterations, most=MAX_ITERATIONS)
    episodes = whole_number("episodes", episodes, least=2, most=MAX_EPISODES)
    if not isinstance(model, Model):
        need_table(model, "a reference")
    discount = model.discount if discount is None else discount
    if not isinstance(model, POMDP):
        return _without_table(model, horizon, discount, iterations, episodes, seed)
    played_steps(horizon, discount)  # checks the horizon before any planning
    random, blind = random_return(model, horizon, discount), blind_return(model, horizon, discount)
    plan, name = reference_plan(model, horizon, discount, iterations, episodes, seed)
    if name == EXACT:
        best = plan.lower if plan.lower > blind + _rounding(model) else blind
        return ReferenceReturns(random, best, 0.0, blind, name)
    result = _played(plan, horizon, discount, episodes, seed)
    return ReferenceReturns(random, result.mean, result.stderr, blind, name)


def reference_plan(
    model: POMDP, horizon: int | None, discount: float, iterations: int, episodes: int, seed: int
) -> tuple[Plan, str]:
    """The plan that suits a table and a time limit, and the name of its planner."""
    plans = []
    if horizon is not None and discount**horizon > LIMIT_MATTERS and horizon <= longest_horizon(model):
        plan = solve(replace(model, discount=discount), iterations=iterations, seed=seed, horizon=horizon)
        if math.isclose(plan.lower, plan.upper, rel_tol=1e-6, abs_tol=_rounding(model)):
            return plan, EXACT
        plans.append(plan)
    # Until its bounds meet, a plan for the horizon may trail one that pools what it learns over all steps.
    discounted = model if model.discount < 1 else replace(model, discount=STAND_IN_DISCOUNT)
    plans.insert(0, solve(discounted, iterations=iterations, seed=seed))
    if len(plans) > 1:
        plans = [max(plans, key=lambda plan: _played(plan, horizon, discount, episodes // 2, seed + 1).mean)]
    return plans[0], FINITE if plans[0].horizon else OFFLINE


def _played(plan: Plan, horizon: int | None, discount: float, episodes: int, seed: int) -> Evaluation:
    steps = played_steps(horizon, discount)
    return evaluate(plan, POMDPEnv(plan.model), episodes, seed, discount=discount, horizon=steps)


def _rounding(model: POMDP) -> float:
    return 1e-12 * abs(model.expected_reward).max()


def _without_table(
    model: GenerativePOMDP, horizon: int | None, discount: float, iterations: int, episodes: int, seed: int
) -> ReferenceReturns:
    if (known := model.known_returns(horizon, discount)) is not None:
        return ReferenceReturns(float(known.random), float(known.best), 0.0, float(known.blind), KNOWN)
    steps = simulated_steps(horizon, discount)
    planner = OnlinePlanner(
        with_discount(model, discount), usual_simulations(model, iterations), seed, horizon=steps
    )
    random, blind = sampled_baselines(model, steps, discount, seed)
    episodes = min(episodes, affordable_episodes(planner, steps, seed))
    result = evaluate(planner, POMDPEnv(model), episodes, seed, discount=discount, horizon=steps)
    return ReferenceReturns(random.mean, result.mean, result.stderr, blind.mean, ONLINE)


def played_steps(horizon: int | None, discount: float) -> int:
    """Where to cut a sampled episode. Without a time limit, that leaves out a millionth of the weight."""
    steps = counted_steps(horizon, discount)
    if horizon is not None:
        return steps
    return whole_number(f"the horizon of discount {discount}", effective_horizon(discount), most=MAX_HORIZON)


def simulated_steps(horizon: int | None, discount: float) -> int | None:
    """`played_steps` for a simulator. With neither a limit nor a discount, episodes must end."""
    return None if horizon is None and discount == 1 else played_steps(horizon, discount)
