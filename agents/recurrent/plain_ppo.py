"""Plain PPO's two heads and three losses as one autograd operation. A test holds it equal to `Update`'s own.

They are the only losses that stand twice. In torch their many small operations take 40% of a whole run.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from agents.memory.kernels import affine, affine_backward
from agents.memory.overrides import is_plain, overrides
from agents.recurrent.actions import EnumerableActions
from agents.recurrent.compiled.head import is_default_head
from agents.recurrent.layers import IMPOSSIBLE, LEAK
from agents.recurrent.network import PolicyNetwork
from agents.recurrent.rollout import flatten
from agents.recurrent.update import Metrics, Targets, Update, WeightedLosses
from pomdp_gym.compiling import njit_across_files


def is_plain_ppo(update: Update) -> bool:
    """Whether the update has only the usual losses, on default heads that read the memory as it is."""
    policy: Any = update.policy
    heads = policy.action_net, policy.value_net
    return (
        update.trains_memory
        and not (update.value_clip or policy.critic or policy.auxiliaries)
        and policy.allows_fast_paths
        and not overrides(policy, PolicyNetwork, ["values"])
        and is_plain(policy.actions, EnumerableActions)
        and all(is_default_head(net) and len(net) == 3 and net[1].negative_slope == LEAK for net in heads)
    )


class PlainPPOUpdate(Update):
    """For an update that passes `is_plain_ppo`, and has no `further_losses`."""

    def losses(self, part: np.ndarray) -> tuple[WeightedLosses, Metrics]:
        policy, rollout = self.policy, self.rollout
        steps, batch = rollout.steps_of(part), policy.batch(rollout.sequences.select(part))
        given = LossInputs(
            Targets._make(column[steps] for column in self.targets),
            flatten(rollout.actions)[steps],
            flatten(rollout.masks)[steps],
            self.clip or 0.0,
            float(policy.value_gain),
            policy.architecture.critic_gradient,
        )
        layers = (net[index] for net in (policy.action_net, policy.value_net) for index in (0, 2))
        weights = (each for layer in layers for each in (layer.weight, layer.bias))
        policy_loss, value_loss, entropy, log_ratio = PPOLosses.apply(given, batch.i_states, *weights)
        losses = self.weighted(policy_loss, {"value_loss": value_loss}, entropy)
        return losses, self.movement(log_ratio.numpy(), given.targets.on_policy)


class LossInputs(NamedTuple):
    """What the losses of a minibatch read, besides the i-states and the weights."""

    targets: Targets
    actions: np.ndarray
    masks: np.ndarray
    clip: float
    value_gain: float
    critic_gradient: float


class PPOLosses(torch.autograd.Function):
    """The policy's loss, the critic's, the entropy, and each step's log ratio, which has no gradient."""

    @staticmethod
    def forward(ctx: Any, steps: LossInputs, *given: Tensor) -> tuple[Tensor, ...]:
        x, *weights = (np.ascontiguousarray(each.numpy()) for each in given)
        (old_log_probs, advantages, returns, _, on_policy), actions, masks, clip, value_gain, _ = steps
        acting, logits = _head(x, *weights[:4])
        judging, values = _head(x, *weights[4:])

        log_policy = torch.from_numpy(np.where(masks, logits, IMPOSSIBLE)).log_softmax(1).numpy()
        policy = np.exp(log_policy)
        entropies = -(policy * log_policy).sum(1)
        log_ratio = on_policy * (log_policy[np.arange(len(x)), actions] - old_log_probs)
        ratio = np.exp(log_ratio)
        gains, clipped = ratio * advantages, ratio.clip(1 - clip, 1 + clip) * advantages
        errors = value_gain * values[:, 0] - returns

        ctx.heads = x, (acting, weights[0], weights[2]), (judging, weights[4], weights[6])
        ctx.kept = steps, policy, log_policy + entropies[:, None], gains * (gains <= clipped), errors
        ctx.mark_non_differentiable(logged := torch.from_numpy(log_ratio))
        means = np.mean([-np.minimum(gains, clipped), errors**2, entropies], axis=1)
        return *torch.from_numpy(means).unbind(), logged

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor | None, ...]:
        (x, acting, judging), (steps, policy, surprises, free_gains, errors) = ctx.heads, ctx.kept
        d_policy_loss, d_value_loss, d_entropy = (float(each) / len(x) for each in given[:3])
        d_log_probs = -d_policy_loss * steps.targets.on_policy * free_gains
        d_logits = -policy * (d_log_probs[:, None] + d_entropy * surprises)
        d_logits[np.arange(len(x)), steps.actions] += d_log_probs
        d_x, *of_policy = _head_backward(x, *acting, d_logits * steps.masks)
        d_judged, *of_critic = _head_backward(
            x, *judging, 2 * d_value_loss * steps.value_gain * errors[:, None]
        )
        return None, *map(torch.from_numpy, [d_x + steps.critic_gradient * d_judged, *of_policy, *of_critic])


@njit_across_files()
def _head(
    x: np.ndarray, first: np.ndarray, first_bias: np.ndarray, last: np.ndarray, last_bias: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The hidden layer and the outputs."""
    hidden = affine(x, first.T.copy(), first_bias)
    hidden = np.maximum(hidden, np.float32(LEAK) * hidden)
    return hidden, affine(hidden, last.T.copy(), last_bias)


@njit_across_files()
def _head_backward(
    x: np.ndarray, hidden: np.ndarray, first: np.ndarray, last: np.ndarray, d_outputs: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The gradients of x, and of the weights in `_head`'s order."""
    d_hidden = affine(d_outputs, last, np.zeros(last.shape[1], np.float32))
    d_hidden *= np.where(hidden > 0, np.float32(1), np.float32(LEAK))
    d_last, _ = affine_backward(d_outputs, hidden)
    d_first, d_first_bias = affine_backward(x, d_hidden)
    d_x = affine(d_hidden, first, np.zeros(first.shape[1], np.float32))
    return d_x, d_first.T.copy(), d_first_bias, d_last, d_outputs.sum(axis=0)
