"""InformedQ on simulators, with a CSV row for each run. Give task:seconds:seed words, or none for RUNS.

Seconds are CPU seconds. The exported file plays one episode at a time, so it plays fewer than the agent,
on the same random numbers.
"""

import runpy
import sys
import time
import timeit
from bisect import bisect
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from rows import print_row

from agents import InformedQ, compare, evaluate, export
from agents.planning import reference_returns
from examples.fleet import MEAN_WEAR, Fleet, Threshold
from pomdp_gym import POMDP, GenerativePOMDP, POMDPEnv, make_model
from pomdp_gym.domains.maintenance import FAILED, INSPECT, LEAVE, PARTS, REPLACE, UNSEEN, WORN

RUNS = """
fleet:295:101 fleet:295:102 fleet:295:103 fleet-from-rule:295:101 fleet-from-rule:295:102
fleet-from-rule:295:103 fleet-plain:295:101 fleet-plain:150:102 maintenance-1:150:101 maintenance-1:295:102
maintenance-1:295:103 maintenance-3:295:101 maintenance-3:295:102 maintenance-3:295:103 maintenance-4:50:101
maintenance-4:50:102 maintenance-4:50:103 maintenance-5-of-7:295:101 maintenance-5-of-7:295:102
maintenance-5-of-7:295:103 RockSample:295:101 RockSample:295:102 RockSample:295:103 LightDark:295:101
LightDark:295:102 LightDark:295:103 Tiger:30:101 Tiger:30:102 Tiger:30:103 Shopping:12:101 Shopping:12:102
Shopping:12:103 CheeseMaze:10:101 CheeseMaze:10:102 CheeseMaze:10:103 TMaze:45:101 TMaze:45:102 TMaze:45:103
"""
TABLES = "Tiger", "Shopping", "TMaze", "CheeseMaze"
STEPS, FILE_STEPS = 1_000_000, 20_000  # the most that the agent and its file play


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


class PlainFleet(GenerativePOMDP):
    """The fleet, one episode and one part at a time."""

    n_actions, discount, observation_space = Fleet.n_actions, Fleet.discount, Fleet.observation_space
    means = tuple(MEAN_WEAR.tolist())

    def sample_start(self, rng: np.random.Generator) -> tuple:
        return tuple(rng.uniform(0, 0.6) for _ in self.means), [0.0] * 7

    def sample_step(self, state: tuple, action: int, rng: np.random.Generator) -> tuple:
        wears, broken = [], []
        for part, (wear, mean) in enumerate(zip(state, self.means, strict=True)):
            wear = (0.0 if action == 7 + part else wear) + rng.gamma(0.4, mean / 0.4)
            broken.append(wear > 1)
            wears.append(0.0 if wear > 1 else wear)
        reading = rng.normal(wears[action - 1], 0.08) if 1 <= action <= 6 else 0.0
        cost = 10 * sum(broken) + (0 if action == 0 else 0.15 if action <= 6 else 1.5)
        return tuple(wears), [*broken, reading], -cost, False


class InspectAndReplace:
    """Inspect all parts every few steps, and replace each whose reading reaches its kind's threshold."""

    def __init__(self, interval: int, first: int, thresholds: tuple) -> None:
        self.interval, self.first, self.thresholds = interval, first, thresholds

    def predict(self, seen: np.ndarray, state: Any = None, **_: Any) -> tuple:
        step, thresholds = state or 0, np.resize(self.thresholds, seen.shape[1])
        otherwise = INSPECT if step % self.interval == self.first else LEAVE
        return np.where((seen >= thresholds) & (seen != UNSEEN), REPLACE, otherwise), step + 1


def tuned_rule(env: gym.Env) -> InspectAndReplace:
    thresholds = list(product((WORN, FAILED), repeat=len(PARTS)))
    timings = [(interval, first) for interval in range(1, 5) for first in range(interval)]
    rules = [InspectAndReplace(*timing, each) for timing in timings for each in thresholds]
    finalists = sorted(rules, key=lambda rule: -evaluate(rule, env, 500, seed=0).mean)[:8]
    return max(finalists, key=lambda rule: evaluate(rule, env, 5000, seed=1).mean)


def limited(model: GenerativePOMDP, steps: int) -> gym.Env:
    return gym.wrappers.TimeLimit(POMDPEnv(model), steps)


def black_box(name: str) -> gym.Env:
    return limited(BlackBox(make_model(name)), gym.spec(f"POMDP/{name}-v0").max_episode_steps)


fleet = partial(limited, Fleet(), 100)
maintenance = partial(gym.make, "POMDP/Maintenance-v0", table=False)
TASKS = {  # each makes the env to learn in
    "fleet": fleet,
    "fleet-from-rule": fleet,
    "fleet-plain": partial(limited, PlainFleet(), 100),
    **{f"maintenance-{k}": partial(maintenance, k=k) for k in (1, 3, 4)},
    "maintenance-5-of-7": partial(maintenance, k=5, parts=7),
    "RockSample": partial(gym.make, "POMDP/RockSample-v0", size=11, rocks=11),
    "LightDark": partial(gym.make, "POMDP/LightDark-v0"),
    **{name: partial(black_box, name) for name in TABLES},
}


def measure(task: str, seconds: float, seed: int) -> dict[str, Any]:
    env, began = TASKS[task](), time.process_time()
    agent = InformedQ(env, seed)
    rule = Threshold if task == "fleet-from-rule" else None
    agent.learn(seconds=seconds, rule=rule, clock=time.process_time)
    row = {"task": task, "seed": seed, "seconds": time.process_time() - began, "steps": agent.num_timesteps}

    # The batched forms have the same rules, and play faster.
    env = fleet() if task == "fleet-plain" else gym.make(f"POMDP/{task}-v0") if task in TABLES else env
    limit = env.get_wrapper_attr("_max_episode_steps")
    result = evaluate(agent, env, STEPS // limit // (4 if task in TABLES else 1), seed)
    row |= {"episodes": len(result.returns), "return": result.mean, "stderr": result.stderr}
    row |= played_from_file(agent, env, FILE_STEPS // limit, seed)
    row |= dict.fromkeys(["score", "rule", "gain_low", "gain_high"], "")
    if task in TABLES:
        row["score"] = reference_returns(make_model(task), limit, None, 25, 4000).blind_score(result.mean)
    if task in ("fleet", "fleet-from-rule", "maintenance-5-of-7"):
        rule = Threshold if task.startswith("fleet") else tuned_rule(env)
        both = compare(agent, rule, env, 2000 if task.startswith("fleet") else 50_000, seed)
        row |= {"rule": both.second.mean, "gain_low": both.low, "gain_high": both.high}
    return {name: f"{value:.6g}" if isinstance(value, float) else value for name, value in row.items()}


def played_from_file(agent: InformedQ, env: gym.Env, episodes: int, seed: int) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        export(agent, path := Path(folder) / "policy.py")
        make = runpy.run_path(str(path))["Policy"]
    both = compare(make, agent, env, episodes, seed)
    policy, (observation, _) = make(), env.reset(seed=seed)
    step = partial(policy.step, policy.start(observation), observation, 0.0)
    return {
        "file_ms": 10 * min(timeit.repeat(step, number=100, repeat=20)),
        "file_episodes": episodes,
        "file_episodes_alike": int(np.isclose(both.first.returns, both.second.returns).sum()),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    InformedQ(TASKS["RockSample"](), 0).learn(1)  # compiles
    for number, word in enumerate(sys.argv[1:] or RUNS.split()):
        name, budget, run = word.split(":")
        print_row(measure(name, float(budget), int(run)), header=number == 0)
