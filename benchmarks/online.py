"""The online planner's returns, with a CSV row for each seed. Give the names of studies, or none for all.

`adjusted_return` takes out luck. After each step it subtracts how much better the reward and the value of the
next belief were than the exact belief expected. That has mean 0 for any estimate of values.
"""

import csv
import sys
import time
from bisect import bisect
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from agents.planning import ExactBelief, OnlinePlanner, solve
from pomdp_gym import POMDP, GenerativePOMDP, make_model
from pomdp_gym.domains.rock_simulator import SAMPLE, RockSample

SEEDS = range(100, 110)
COLUMNS = ["task", "planner", "seed", "episodes", "return", "adjusted_return", "seconds", "simulations"]


class BlackBox(GenerativePOMDP):
    """A table that only samples, in plain Python."""

    def __init__(self, model: POMDP) -> None:
        self.n_actions, self.discount, self.n_states = model.n_actions, model.discount, model.n_states
        self.observation_space = gym.spaces.Discrete(model.n_observations + 1)
        self.start, self.rows, of = np.cumsum(model.start)[:-1].tolist(), [], model.outcomes
        for span in map(slice, model.offsets[:-1], model.offsets[1:]):
            columns = (c[span].tolist() for c in (of.next_state, of.observation, of.reward, of.terminal))
            self.rows.append(
                (np.cumsum(of.probability[span])[:-1].tolist(), list(zip(*columns, strict=True)))
            )

    def sample_start(self, rng: np.random.Generator) -> tuple:
        return bisect(self.start, rng.random()), self.observation_space.n - 1

    def sample_step(self, state: int, action: int, rng: np.random.Generator) -> tuple:
        thresholds, outcomes = self.rows[action * self.n_states + state]
        return outcomes[bisect(thresholds, rng.random())]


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
        seconds = time.process_time() - getattr(planner, "began", began)  # the peer pays only for its search
        weight = env.unwrapped.model.discount ** totals[3]
        observation, reward, terminated, truncated, _ = env.step(action)
        lucky = luck(tracked, int(action), observation, reward, truncated) if luck else np.nan
        totals += weight * reward, weight * (reward - lucky), seconds, 1
        if terminated or truncated:
            return totals
        tracked = luck and luck.tracker.update(tracked, [int(action)], [observation])


def measure(task: str, name: str, episodes: int, make: Callable, seeds: range = SEEDS) -> None:
    """`make(seed)` gives a planner, its env and the measure of luck. Seconds and simulations are a step's."""
    planner, env, _ = make(0)
    planner.predict(env.reset(seed=0)[0])  # compiles
    for seed in seeds:
        planner, env, luck = make(seed)
        streams = np.random.SeedSequence(seed).generate_state(episodes).tolist()
        plain, adjusted, seconds, steps = np.mean(
            [play(planner, env, luck, each) for each in streams], axis=0
        )
        numbers = (
            plain,
            adjusted,
            seconds / steps,
            getattr(planner, "simulations_run", np.nan) / episodes / steps,
        )
        writer.writerow([task, name, seed, episodes, *("" if np.isnan(x) else f"{x:.6g}" for x in numbers)])
        sys.stdout.flush()


def on_rocks(size: int, rocks: Any, simulations: int, seed: int, table: bool = False) -> tuple:
    env = gym.make("POMDP/RockSample-v0", size=size, rocks=rocks, table=table)
    planner = OnlinePlanner(env.unwrapped.model, simulations, seed).for_env(env)
    return planner, env, RockLuck(make_model("RockSample", size=size, rocks=rocks, table=False))


def rocks() -> None:
    for size, count in ((7, 8), (11, 11), (15, 15)):
        measure(f"RockSample({size}, {count})", "1,000 simulations", 55, partial(on_rocks, size, count, 1000))
    measure("RockSample(7, 8)", "table, 4,000 simulations", 10, partial(on_rocks, 7, 8, 4000, table=True))


def layouts() -> None:
    def make(seed: int) -> tuple:
        cells = np.random.default_rng([seed, 1]).permutation(225)[:15].tolist()
        return on_rocks(15, [divmod(cell, 15) for cell in cells], 1000, seed)

    measure("RockSample(15, 15), a layout for each seed", "1,000 simulations", 1, make, range(100, 300))


def battleship() -> None:
    def make(seed: int) -> tuple:
        env = gym.make("POMDP/Battleship-v0")
        return OnlinePlanner(env.unwrapped.model, seed=seed).for_env(env), env, None

    measure("Battleship", "one step ahead", 150, make)


def unaided() -> None:
    for task in ("Tiger", "Shopping"):
        env = gym.make(f"POMDP/{task}-v0")
        model = env.unwrapped.model
        luck, plan = TableLuck(model), solve(model, iterations=50)

        def make(given: Any, simulations: int, seed: int, env: gym.Env = env, luck: Any = luck) -> tuple:
            return OnlinePlanner(given, simulations, seed).for_env(env) if simulations else given, env, luck

        measure(task, "offline", 20, partial(make, plan, 0))
        measure(task, "table, 1,000 simulations", 3, partial(make, model, 1000))
        measure(task, "black box, 500 simulations", 1, partial(make, BlackBox(model), 500))


def peer() -> None:
    """Each planner gets the simulations that take it about 0.1 CPU seconds a step."""
    from pomdp_py_peer import Peer

    task, (_, env, luck) = "RockSample(11, 11)", on_rocks(11, 11, 1, 0)
    sampled = SampledRocks(11, luck.model.sites, 20.0, 0.0, False)
    measure(task, "pomdp-py's POMCP", 3, lambda seed: (Peer(luck.model, 520, seed), env, luck))
    measure(task, "ours", 2, partial(on_rocks, 11, 11, 50_000))
    measure(task, "ours, sampling only", 1, lambda seed: (OnlinePlanner(sampled, 600, seed), env, luck))


STUDIES = {study.__name__: study for study in (rocks, layouts, battleship, unaided, peer)}
writer = csv.writer(sys.stdout, lineterminator="\n")

if __name__ == "__main__":
    writer.writerow(COLUMNS)
    for study in sys.argv[1:] or STUDIES:
        STUDIES[study]()
