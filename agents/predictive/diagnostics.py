"""How far the predictor and the i-states are from the truth, on a known model."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.special import xlogy

from agents.recurrent.collector import collect, starting_position
from agents.recurrent.policy import MlpLstmPolicy, MlpPolicy
from agents.recurrent.rollout import Rollout, flatten
from agents.vec_env import POMDPVecEnv
from pomdp_gym import POMDP

ENVS, STEPS = 32, 50
RIDGE = 1e-3


def diagnose(policy: MlpLstmPolicy, env: Any) -> dict[str, float]:
    """Run the policy in a copy of a known model, beside the exact belief. Training is not disturbed."""
    if isinstance(policy, MlpPolicy) or not isinstance(env, POMDPVecEnv) or env.observe != "observation":
        return {}
    model, copy = env.model, POMDPVecEnv(env.model, ENVS, env.max_episode_steps)
    copy.seed(0)
    position = starting_position(policy, copy.reset(), ENVS)
    never = np.full((STEPS, ENVS), -1)
    rollout, _ = collect(policy, copy, position, never, np.random.default_rng(0), lambda _: True)
    assert rollout is not None
    beliefs = true_beliefs(model, rollout)
    metrics = {"diagnostics/belief_probe_r2": probe_score(rollout.i_states, beliefs)}
    if policy.predictor is None:
        return metrics
    actions, beliefs = flatten(rollout.actions), flatten(beliefs)
    with torch.no_grad():
        prediction = policy.predictor(policy.tensor(flatten(rollout.i_states)), policy.tensor(actions))
    bayes = np.zeros((len(actions), model.n_observations))
    for action in range(model.n_actions):
        of, rows = model.outcomes_of(action), actions == action
        shape = (model.n_states, model.n_observations)
        bayes[rows] = beliefs[rows] @ sparse.csr_array((of.probability, (of.state, of.observation)), shape)
    learned = prediction.log_probabilities.cpu().numpy()[:, : model.n_observations]
    expected = (beliefs @ model.expected_reward)[np.arange(len(actions)), actions]
    errors = prediction.reward.cpu().numpy() * policy.reward_unit - expected
    return metrics | {
        "diagnostics/observation_kl": float((xlogy(bayes, bayes) - bayes * learned).sum(axis=1).mean()),
        "diagnostics/reward_rmse": float(np.sqrt(np.mean(errors**2))),
    }


def true_beliefs(model: POMDP, rollout: Rollout) -> np.ndarray:
    """The exact belief at each step, [T, N, S], of a rollout that began with a reset."""
    beliefs = np.zeros((*rollout.actions.shape, model.n_states))
    for t, env in np.ndindex(rollout.actions.shape):
        seen = int(rollout.codes[t, env, 0])
        if rollout.fresh[t, env]:
            beliefs[t, env] = model.initial_belief(seen)
        else:
            beliefs[t, env] = model.update_belief(beliefs[t - 1, env], rollout.actions[t - 1, env], seen)
    return beliefs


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
