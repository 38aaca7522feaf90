"""What the policy and the critic are trained towards."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.predictive.lookahead import Curiosity, action_values
from agents.predictive.settings import Settings
from agents.recurrent.policy import MlpLstmPolicy
from agents.recurrent.rollout import Rollout, advantages, flatten


class Targets(NamedTuple):
    """A row for each step of a rollout."""

    actions: Tensor
    log_probabilities: Tensor  # of those actions, under the policy that collected them
    advantages: Tensor  # 0 where the action was a random one
    returns: Tensor
    planned: Tensor  # [A]: every action's advantage by lookahead
    planned_weight: Tensor  # 0 where there was no lookahead

    def at(self, steps: Tensor) -> "Targets":
        return Targets(*(column.index_select(0, steps) for column in self))


@torch.no_grad()
def targets_of(
    policy: MlpLstmPolicy,
    rollout: Rollout,
    settings: Settings,
    gamma: float,
    curiosity_coef: float,
    rng: np.random.Generator,
) -> Targets:
    """A random action says nothing of the policy: it cuts the λ-return, and lookahead stands in for it."""
    tensor, own = policy.tensor, rollout.on_policy
    i_states, actions = tensor(flatten(rollout.i_states)), tensor(flatten(rollout.actions))
    log_policy = tensor(flatten(rollout.logits)).log_softmax(-1)
    taken = log_policy.gather(1, actions[:, None])[:, 0]

    rewards, curiosity = rollout.rewards / policy.reward_unit, None
    if policy.predictor is not None and curiosity_coef:
        met = policy.predictor(i_states, actions)
        curiosity = Curiosity(curiosity_coef, usual_entropy=met.entropy().mean().item())
        rewards = rewards + curiosity.reward(met).cpu().numpy().reshape(own.shape)
    values, next_values = _values(policy, rollout, i_states)
    errors = own * (rewards + gamma * ~rollout.terminated * next_values - values)

    planned, planned_weight = torch.zeros_like(log_policy), torch.zeros_like(taken)
    if policy.predictor is not None and settings.planning_coef:
        chosen = rng.permutation(own.size)[: settings.planning_states]
        steps, memory = tensor(chosen), tensor(flatten(rollout.memory)[chosen])
        q = action_values(policy, i_states[steps], memory, gamma, rng, curiosity=curiosity)
        expected = (log_policy[steps].exp() * q).sum(-1)
        errors.flat[chosen] += ~own.flat[chosen] * (expected.cpu().numpy() - values.flat[chosen])
        q -= expected[:, None]
        planned[steps] = q / (q.square().mean().sqrt() + 1e-8) if settings.normalize_advantage else q
        planned_weight[steps] = own.size / len(chosen)

    gains = advantages(errors, gamma * settings.gae_lambda * (own & ~rollout.done))
    returns = values + gains
    if settings.normalize_advantage and own.any():
        gains = (gains - gains[own].mean()) / (gains[own].std() + 1e-8)
    gained, returned = (tensor(column.ravel().astype(np.float32)) for column in (own * gains, returns))
    return Targets(actions, taken, gained, returned, planned, planned_weight)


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
