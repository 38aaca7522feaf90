"""Computes the CSV files of results/pasql/."""

import time
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from rows import MEASURED_WITH

from agents.tabular import PASQL, BehaviorSearch, best_periodic_policy, greedy, pasql_limit, policy_value
from pomdp_gym.registration import make_model

OUT = Path(__file__).parents[1] / "results" / "pasql"
CHAIN, SIX_STATES = "POMDP/PASQLChain-v0", "POMDP/PASQL-v0"
SEEDS = range(100, 105)
SEARCH_BUDGET = 2 * 10**8

# From the slides of Sinha, Geist and Mahajan (2024).
BEST_BY_PERIOD = (4.022, 4.022, 7.479, 6.184, 8.810, 7.479, 9.340, 8.488, 9.607, 8.810)
SIX_STATE_VALUES = {
    2: {"best": 6.793, "mu1": 6.793, "mu2": 1.064, "mu3": 0.532},
    1: {"best": 2.633, "mu1": 0.0, "mu2": 1.064, "mu3": 2.633},
}
FIRST_ENTRY = {"mu1": 0.2, "mu2": 0.5, "mu3": 0.8}


def behavior(period: int, name: str) -> np.ndarray:
    p = FIRST_ENTRY[name]
    first_action = np.array([[p, 1 - p], [1 - p, p]])[:period]
    return np.stack([first_action, 1 - first_action], axis=-1)


def periods() -> Iterator[dict]:
    model = make_model(CHAIN)
    for period, published in enumerate(BEST_BY_PERIOD, start=1):
        yield {
            "period": period,
            "published": published,
            "computed": best_periodic_policy(model, period).value,
        }


def six_states() -> Iterator[dict]:
    model = make_model(SIX_STATES)
    for period, values in SIX_STATE_VALUES.items():
        for name, published in values.items():
            if name == "best":
                computed = best_periodic_policy(model, period).value
            else:
                computed = policy_value(model, greedy(pasql_limit(model, behavior(period, name))))
            yield {"period": period, "policy": name, "published": published, "computed": computed}


def convergence() -> Iterator[dict]:
    """One unbroken trajectory for each behavior."""
    env = gym.make(SIX_STATES, max_episode_steps=-1)
    for period in SIX_STATE_VALUES:
        for name in FIRST_ENTRY:
            agent = PASQL(env, period, behavior(period, name), seed=SEEDS[0])
            row = {"period": period, "behavior": name, "seed": agent.seed}
            for power in (4, 5, 6, 7):
                metrics = agent.learn(10**power - agent.num_timesteps).diagnose()
                row[f"distance_1e{power}"] = metrics["pasql/limit_distance"]
            yield row | {"learned_value": metrics["pasql/exact_return"]}


def iterates() -> Iterator[dict]:
    agent = PASQL(gym.make(SIX_STATES, max_episode_steps=-1), 2, behavior(2, "mu1"), seed=SEEDS[0])
    limit = agent.limit()
    for steps in np.logspace(1, 7, 61).round().astype(int).tolist():
        for entry, q in np.ndenumerate(agent.learn(steps - agent.num_timesteps).q):
            where = dict(zip(("phase", "agent_state", "action"), entry, strict=True))
            yield {"steps": steps, **where, "q": q, "limit": limit[entry]}


def search() -> Iterator[dict]:
    """The model only tells this script when to stop counting. The search never sees it."""
    model = make_model(CHAIN)
    for period in (3, 5, 7):
        optimum = best_periodic_policy(model, period).value
        for seed in SEEDS:
            uniform = policy_value(model, PASQL(CHAIN, period, seed=seed).learn(10**6).policy)
            agent, found = BehaviorSearch(CHAIN, period, seed=seed), -np.inf
            while found < optimum - 1e-6 and agent.num_timesteps < SEARCH_BUDGET:
                found = policy_value(model, agent.learn(10**6).policy)
            values = {"optimum": optimum, "uniform": uniform, "search": found}
            yield {"period": period, "seed": seed, **values, "steps": agent.num_timesteps}


def main() -> None:
    OUT.mkdir(parents=True, exist_ok=True)
    for rows in (periods, six_states, convergence, iterates, search):
        start = time.process_time()
        table = pd.DataFrame(rows()).round(4).assign(**MEASURED_WITH)
        table.to_csv(OUT / f"{rows.__name__}.csv", index=False)
        print(f"{rows.__name__}, {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    main()
