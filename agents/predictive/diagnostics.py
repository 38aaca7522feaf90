"""How far the predictor and the i-states are from the truth, on a known model."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from scipy.special import xlogy

from agents.core.lookup import find_model
from agents.core.vec_env import POMDPVecEnv
from agents.predictive.policy import MlpLstmPolicy, MlpPolicy
from agents.recurrent.actor import make_actor
from agents.recurrent.collector import Overrides, collect, starting_cursor
from agents.recurrent.policy import RecurrentPolicy
from agents.recurrent.rollout import Rollout, flatten
from pomdp_gym import POMDP

ENVS, STEPS = 32, 50
MAX_OUTCOMES = 50_000_000  # read in one diagnosis; a larger model gets fewer envs, down to two
MAX_COLUMNS = 512  # of the beliefs that the probe fits
RIDGE = 1e-3


@torch.no_grad()
def diagnose(policy: MlpLstmPolicy, env: Any, untrained: Callable[[], RecurrentPolicy]) -> dict[str, float]:
    """Run the policy in a copy of a known model, beside the exact belief. Training is not disturbed."""
    if isinstance(policy, MlpPolicy) or type(env) is not POMDPVecEnv or env.observe != "observation":
        return {}
    if (model := find_model(env)) is None:
        return {}
    n_envs = 2 * int(
        np.clip(MAX_OUTCOMES * model.n_actions // (2 * STEPS * len(model.outcomes.state)), 1, ENVS // 2)
    )
    rollout = _play(policy, POMDPVecEnv(model, n_envs, env.max_episode_steps))
    i_states, actions = policy.tensor(flatten(rollout.i_states)), policy.tensor(flatten(rollout.actions))
    # A random signed sum of states into fewer columns keeps sums of squares, and so R², in expectation.
    rng = np.random.default_rng(0)
    columns, signs = rng.permutation(model.n_states) % MAX_COLUMNS, rng.choice([-1, 1], model.n_states)
    sketches = np.zeros((STEPS, n_envs, min(model.n_states, MAX_COLUMNS)))
    divergences, errors = [], []
    for t, index, belief in true_beliefs(model, rollout):
        sketches[t, index] = np.bincount(columns, signs * belief)
        if policy.predictive:
            if t == 0:  # an env at a time, since there may be many observations
                own = i_states[index::n_envs], actions[index::n_envs]
                learned = policy.o_model(*own).log_probabilities.cpu().numpy()[:, : model.n_observations]
                rewards = policy.r_model(*own)[0].cpu().numpy() * policy.reward_unit
            bayes = model.predict_observation(belief, action := rollout.actions[t, index])
            divergences.append((xlogy(bayes, bayes) - bayes * learned[t]).sum())
            errors.append(rewards[t] - belief @ model.expected_reward[:, action])
    metrics = {
        "belief_probe_r2": probe_score(rollout.i_states, sketches),
        "untrained_probe_r2": probe_score(_i_states_of(untrained(), rollout), sketches),
    }
    if policy.predictive:
        metrics |= {
            "observation_kl": np.mean(divergences),
            "reward_rmse": np.sqrt(np.mean(np.square(errors))),
        }
    return {f"diagnostics/{name}": float(value) for name, value in metrics.items()}


def true_beliefs(model: POMDP, rollout: Rollout) -> Iterator[tuple[int, int, np.ndarray]]:
    """The time, env and exact belief of each step, env by env. The rollout began with a reset."""
    for env, t in np.ndindex(rollout.first.T.shape):
        seen = int(rollout.codes[t, env, 0])
        if rollout.first[t, env]:
            belief = model.initial_belief(seen)
        else:
            belief = model.update_belief(belief, rollout.actions[t - 1, env], seen)
        yield t, env, belief


def probe_score(i_states: np.ndarray, beliefs: np.ndarray) -> float:
    """R² of a ridge regression from i-states to beliefs, fitted on half the envs and scored on the rest."""
    features = np.concatenate([i_states, np.ones((*i_states.shape[:2], 1))], axis=-1)
    (x, x_held), (y, y_held) = (
        [flatten(half) for half in np.split(a, 2, axis=1)] for a in (features, beliefs)
    )
    weights = np.linalg.solve(x.T @ x + RIDGE * len(x) * np.eye(x.shape[1]), x.T @ y)
    spread = y_held.var(axis=0).sum()
    return (
        float(1 - ((x_held @ weights - y_held) ** 2).mean(axis=0).sum() / spread) if spread > 1e-12 else 1.0
    )


def _play(policy: RecurrentPolicy, env: POMDPVecEnv) -> Rollout:
    env.seed(0)
    policy.set_training_mode(False)
    cursor, never = starting_cursor(policy, env, env.reset()), np.zeros((STEPS, env.num_envs), bool)
    overrides, rng = Overrides(never, never.astype(int)), np.random.default_rng(0)
    rollout, _ = collect(make_actor(policy), env, cursor, overrides, never, rng, lambda _: True)
    assert rollout is not None
    return rollout


def _i_states_of(policy: RecurrentPolicy, rollout: Rollout) -> np.ndarray:
    """Those that another policy has on the rollout's histories, [T, N, H]."""
    policy.set_training_mode(False)
    by_env = policy.batch(rollout.sequences).i_states.cpu().numpy()
    return by_env.reshape(*rollout.first.T.shape, -1).swapaxes(0, 1)
