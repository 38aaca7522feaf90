"""The planner's lower bound after 10 s on the Hallways, as a ratio to plain point-based value iteration's."""

import time

import numpy as np
from rows import header, row

from agents import evaluate
from agents.planning import solve
from pomdp_gym import POMDP, make_model

SECONDS = 10
SEED = 100


def plain_lower_bound(model: POMDP, n_beliefs: int = 300) -> float:
    """PBVI (Pineau, Gordon and Thrun, 2003) in dense numpy, on the beliefs of random walks."""
    deadline, rng, of = time.perf_counter() + SECONDS, np.random.default_rng(SEED), model.outcomes
    step = np.zeros((model.n_actions, model.n_observations, model.n_states, model.n_states))
    np.add.at(step, (of.action, of.observation, of.state, of.next_state), of.probability)
    walk = [model.start]
    while len(walk) < n_beliefs:
        joint = walk[-1] @ step[rng.integers(model.n_actions)]
        belief = joint[rng.choice(model.n_observations, p=joint.sum(axis=1))]
        walk.append(belief / belief.sum() if rng.random() < model.discount else model.start)
    beliefs, vectors = np.array(walk), np.zeros((1, model.n_states))  # no reward here is negative
    while time.perf_counter() < deadline:
        candidates = []
        for reward, matrices in zip(model.expected_reward.T, step, strict=True):
            futures = (vectors @ matrix.T for matrix in matrices)
            best = sum(future[(beliefs @ future.T).argmax(axis=1)] for future in futures)
            candidates.append(reward + model.discount * best)
        pool = np.concatenate([vectors, *candidates])
        vectors = pool[np.unique((beliefs @ pool.T).argmax(axis=1))]
    return float((vectors @ model.start).max())


if __name__ == "__main__":
    header()
    for name in ("Hallway", "Hallway2"):
        model = make_model(name)
        plan, plain = solve(model, seconds=SECONDS, seed=SEED), plain_lower_bound(model)
        result = evaluate(plan, f"POMDP/{name}-v0", episodes=10_000, seed=SEED)
        row(f"{name}, lower bound after {SECONDS} s", plan.lower, "", "plain PBVI", plain)
        row(f"{name}, upper bound", plan.upper, "")
        row(f"{name}, the policy's return over {result.horizon} steps", result.mean, "")
