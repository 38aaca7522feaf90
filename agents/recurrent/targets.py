"""What the policy and the critic are trained towards."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.predictive.lookahead import action_values
from agents.recurrent.policy import MlpLstmPolicy
from agents.recurrent.rollout import Rollout, advantages, flatten
from agents.recurrent.settings import Settings


class Targets(NamedTuple):
    """A row for each step of a rollout."""

    actions: Tensor
    log_probabilities: Tensor  # of those actions, under the policy that collected them
    advantages: Tensor
    returns: Tensor
    planned: Tensor  # [A]: advantages by lookahead
    planned_weight: Tensor  # 0 where there was no lookahead

    def at(self, steps: Tensor) -> "Targets":
        return Targets(*(column.index_select(0, steps) for column in self))


@torch.no_grad()
def targets_of(
    policy: MlpLstmPolicy,
    rollout: Rollout,
    epsilon: np.ndarray,
    settings: Settings,
    gamma: float,
    rng: np.random.Generator,
) -> Targets:
    tensor, shape = policy.tensor, rollout.actions.shape
    i_states, actions = tensor(flatten(rollout.i_states)), tensor(flatten(rollout.actions))
    log_policy = tensor(flatten(rollout.logits)).log_softmax(-1)
    taken = log_policy.gather(1, actions[:, None])[:, 0]
    chance = taken.exp().cpu().numpy().reshape(shape)
    ratio = (chance + 1e-30) / ((1 - epsilon) * chance + epsilon / policy.actions.n + 1e-30)
    weights = np.minimum(ratio, 1)

    values, next_values = _values(policy, rollout, i_states)
    errors = rollout.rewards / policy.reward_unit + gamma * ~rollout.terminated * next_values - values
    gains = advantages(errors, gamma * settings.gae_lambda * ~rollout.done, weights)
    returns = values + weights * gains
    unit = 1.0
    if settings.normalize_advantage:
        mean = np.average(gains, weights=ratio)
        unit = np.sqrt(np.average((gains - mean) ** 2, weights=ratio)) + 1e-8
        gains = (gains - mean) / unit

    planned, planned_weight = torch.zeros_like(log_policy), torch.zeros_like(taken)
    if policy.predictor is not None and settings.planning_coef:
        chosen = rng.permutation(len(actions))[: settings.planning_states]
        steps = tensor(chosen)
        q = action_values(policy, i_states[steps], tensor(flatten(rollout.memory)[chosen]), gamma, rng)
        planned[steps] = (q - (log_policy[steps].exp() * q).sum(-1, keepdim=True)) / unit
        planned_weight[steps] = len(actions) / len(chosen)
    columns = (tensor(column.ravel().astype(np.float32)) for column in (ratio * gains, returns))
    return Targets(actions, taken, *columns, planned, planned_weight)


def _values(policy: MlpLstmPolicy, rollout: Rollout, i_states: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """V at each step and after it, [T, N]. After an episode's last step it follows the last observation."""
    last = rollout.done.copy()
    last[-1] = True
    inputs = policy.inputs(rollout.next_codes[last], rollout.actions[last])
    beyond, _ = policy.dynamics(policy.tensor(inputs)[None], policy.tensor(rollout.memory[last]))
    both = policy.value_net(torch.cat([i_states, beyond[0]]))[:, 0].cpu().numpy()
    values = both[: last.size].reshape(last.shape)
    next_values = np.roll(values, -1, axis=0)
    next_values[last] = both[last.size :]
    return values, next_values
