"""A learned policy as the upper end of a simulator's scale."""

from __future__ import annotations

from gymnasium.wrappers import TimeLimit

from agents.core.evaluation import evaluate
from agents.informed.agent import InformedQ
from agents.planning import ReferenceReturns
from agents.planning.baselines import EPISODES, sampled_baselines
from agents.planning.reference import simulated_steps
from pomdp_gym.env import POMDPEnv
from pomdp_gym.generative import GenerativePOMDP, with_discount

STEPS = 40_000  # for each iteration that an offline planner would get
SEED = 0


def learned_reference(
    model: GenerativePOMDP, horizon: int | None, discount: float, iterations: int
) -> ReferenceReturns:
    """As `reference_returns`, with InformedQ in the planner's place."""
    env, steps = POMDPEnv(with_discount(model, discount)), simulated_steps(horizon, discount)
    agent = InformedQ(TimeLimit(env, horizon) if horizon else env, SEED).learn(STEPS * iterations)
    result = evaluate(agent, env, EPISODES, SEED, horizon=steps)
    random, blind = sampled_baselines(model, steps, discount, SEED)
    return ReferenceReturns(random.mean, result.mean, result.stderr, blind.mean, "informed-q")
