"""The online planner's returns, with a CSV row for each seed.

`adjusted_return` takes out luck. After each step it subtracts how much better the reward and the value of the
next belief were than the exact belief expected. That has mean 0 for any estimate of values.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np
from rows import print_row
from simulators import BlackBox

from agents.planning import ExactBelief, OnlinePlanner, solve
from pomdp_gym import POMDP
from pomdp_gym.domains.rock_simulator import SAMPLE, RockSample

SEEDS = range(100, 103)


class SampledRocks(RockSample):
    """Replacing the steps turns the domain's `lookahead` off."""

    def sample_steps(self, *arguments: Any) -> tuple:
        return super().sample_steps(*arguments)


class TableLuck:
    """Values from the offline planner. It is for models that never end an episode."""

    def __init__(self, model: POMDP) -> None:
        self.model, self.vectors = model, solve(model, iterations=50).vectors
        self.tracker = ExactBelief(model)

    def __call__(self, state: Any, action: int, observation: int, reward: float, is_last: bool) -> float:
        model, of = self.model, self.model.outcomes_of(action)
        belief, joint = self.tracker.features(state)[0], np.zeros((model.n_observations, model.n_states))
        np.add.at(joint, (of.observation, of.next_state), belief[of.state] * of.probability)
        values = (joint @ self.vectors).max(axis=1) * (0 if is_last else model.discount)
        got = reward + values[observation] / joint[observation].sum()
        return got - belief @ model.expected_reward[:, action] - values.sum()


class RockLuck:
    """Values from the domain's tours."""

    def __init__(self, model: RockSample) -> None:
        self.model, self.tracker = model, model.tracker

    def __call__(self, state: Any, action: int, observation: int, reward: float, is_last: bool) -> float:
        if action < SAMPLE:  # a move leaves nothing to chance
            return 0.0
        ahead = self.model.lookahead(state[0], np.random.default_rng(0))
        if ahead.rewards[action] == -np.inf:  # nor does an action that the search leaves out
            return 0.0
        if action == SAMPLE:
            return reward - ahead.rewards[action]
        chances, values = (column[ahead.actions == action] for column in (ahead.probabilities, ahead.lower))
        return 0.0 if is_last else self.model.discount * (values[observation - 1] - chances @ values)


def play(planner: Any, env: gym.Env, luck: Any, seed: int) -> np.ndarray:
    """One episode's return, adjusted return, CPU seconds of planning, and steps."""
    observation, _ = env.reset(seed=seed)
    state, tracked, totals = None, luck and luck.tracker.start([observation]), np.zeros(4)
    while True:
        began = time.process_time()
        action, state = planner.predict(observation, state)
        seconds = time.process_time() - began
        weight = env.unwrapped.model.discount ** totals[3]
        observation, reward, terminated, truncated, _ = env.step(action)
        lucky = luck(tracked, int(action), observation, reward, truncated) if luck else np.nan
        totals += weight * reward, weight * (reward - lucky), seconds, 1
        if terminated or truncated:
            return totals
        tracked = luck and luck.tracker.update(tracked, [int(action)], [observation])


def measure(make: Callable, episodes: int, seed: int) -> dict[str, str]:
    """`make(seed)` gives a planner, its env and the measure of luck."""
    planner, env, luck = make(seed)
    planner.predict(env.reset(seed=0)[0])  # compiles
    streams = np.random.SeedSequence(seed).generate_state(episodes).tolist()
    plain, adjusted, seconds, steps = np.mean([play(planner, env, luck, each) for each in streams], axis=0)
    numbers = {"return": plain, "adjusted_return": adjusted, "ms_a_step": 1000 * seconds / steps}
    return {name: "" if np.isnan(value) else f"{value:.6g}" for name, value in numbers.items()}


def on_rocks(size: int, rocks: int, seed: int) -> tuple:
    env = gym.make("POMDP/RockSample-v0", size=size, rocks=rocks, table=False)
    model = env.unwrapped.model
    return OnlinePlanner(model, 1000, seed).for_env(env), env, RockLuck(model)


def on_sampled_rocks(seed: int) -> tuple:
    _, env, luck = on_rocks(11, 11, seed)
    return OnlinePlanner(SampledRocks(11, luck.model.sites, 20.0, 0.0, False), 600, seed), env, luck


def on_battleship(seed: int) -> tuple:
    env = gym.make("POMDP/Battleship-v0")
    return OnlinePlanner(env.unwrapped.model, seed=seed).for_env(env), env, None


def on_black_box(name: str, seed: int) -> tuple:
    env = gym.make(f"POMDP/{name}-v0")
    model = env.unwrapped.model
    return OnlinePlanner(BlackBox(model), 500, seed).for_env(env), env, TableLuck(model)


STUDIES = [  # the task, what the planner is given, the episodes for each seed, and what makes them
    ("RockSample(7, 8)", "lookahead", 15, partial(on_rocks, 7, 8)),
    ("RockSample(11, 11)", "lookahead", 15, partial(on_rocks, 11, 11)),
    ("RockSample(15, 15)", "lookahead", 15, partial(on_rocks, 15, 15)),
    ("Battleship", "lookahead", 50, on_battleship),
    ("RockSample(11, 11)", "samples", 1, on_sampled_rocks),
    ("Tiger", "samples", 1, partial(on_black_box, "Tiger")),
]

if __name__ == "__main__":
    for number, ((task, given, episodes, make), seed) in enumerate(product(STUDIES, SEEDS)):
        row = {"task": task, "given": given, "seed": seed, "episodes": episodes}
        print_row(row | measure(make, episodes, seed), header=number == 0)
