"""Sampled returns for a model without a table: of the blind policies, and of a planner."""

from __future__ import annotations

from typing import Any

import numpy as np

from agents.core.agent import TrackerAgent
from agents.core.evaluation import Evaluation, evaluate
from agents.core.trackers import NoTracker
from agents.planning.expanders import looks_ahead
from agents.planning.online import OnlinePlanner
from pomdp_gym.env import Model, POMDPEnv
from pomdp_gym.generative import GenerativePOMDP

EPISODES, TRIAL_EPISODES = 1000, 100
MAX_REPEATED = 32  # actions that are tried as the blind baseline
FEWEST_EPISODES = 30
# Without and with a `lookahead`, which is far cheaper:
SIMULATIONS = {False: 10, True: 40}  # for each iteration that an offline planner would get
SEARCHES = {False: 3000, True: 15_000}  # in all the episodes of one estimate


class BlindPolicy(TrackerAgent):
    """Repeats one action while it is allowed. Otherwise, or with None, it takes any allowed one."""

    tracker = NoTracker()

    def __init__(self, env: Any, repeated: int | None = None) -> None:
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.repeated = repeated

    def preferences(self, beliefs: Any, times: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        draws = np.random.random(allowed.shape)  # noqa: NPY002, for evaluate seeds it
        if self.repeated is not None:
            draws[:, self.repeated] = 1
        return draws


def sampled_baselines(
    model: GenerativePOMDP, horizon: int | None, discount: float, seed: int
) -> tuple[Evaluation, Evaluation]:
    """The random policy's return, and the blind baseline's, which is chosen on other episodes."""
    env = POMDPEnv(model)

    def play(repeated: int | None, episodes: int, seed: int) -> Evaluation:
        return evaluate(BlindPolicy(env, repeated), env, episodes, seed, discount=discount, horizon=horizon)

    actions = [None, *range(min(model.n_actions, MAX_REPEATED))]
    best = max(actions, key=lambda action: play(action, TRIAL_EPISODES, seed + 1).mean)
    random = play(None, EPISODES, seed)
    return random, random if best is None else max(random, play(best, EPISODES, seed), key=lambda r: r.mean)


def usual_simulations(model: Model, iterations: int = 25) -> int:
    return SIMULATIONS[looks_ahead(model)] * iterations


def affordable_episodes(planner: OnlinePlanner, horizon: int | None, seed: int) -> int:
    """How many episodes the planner can play in a minute or so, going by the length of three."""
    count = 0

    def count_step() -> None:
        nonlocal count
        count += 1

    evaluate(planner, POMDPEnv(planner.model), 3, seed + 1, horizon=horizon, on_step=count_step)
    return int(np.clip(3 * SEARCHES[looks_ahead(planner.model)] // count, FEWEST_EPISODES, EPISODES))
