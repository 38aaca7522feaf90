"""Plain PPO's gradient by hand, on an LSTM or a GRU. A test holds it equal to autograd's.

Its three losses are the only ones that stand twice. With autograd, a run takes 1.5 times as long.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from agents.memory.compiled import Packing, packed_backward, packed_forward
from agents.memory.kernels import affine, affine_backward
from agents.memory.overrides import overrides
from agents.memory.rnn import GatedRNN
from agents.recurrent.compiled.head import is_default_head
from agents.recurrent.inputs import array_inputs
from agents.recurrent.layers import IMPOSSIBLE, LEAK
from agents.recurrent.network import PolicyNetwork
from agents.recurrent.optimizer import descend, parameters_of
from agents.recurrent.rollout import flatten
from agents.recurrent.update import Metrics, Update
from pomdp_gym.compiling import njit_across_files


def is_plain_ppo(update: Update) -> bool:
    """Whether the update has only the usual losses, on a built-in cell and two default heads."""
    policy: Any = update.policy
    cell, heads = policy.dynamics, (policy.action_net, policy.value_net)
    return (
        update.trains_memory
        and not (update.value_clip or policy.critic or policy.auxiliaries)
        and (isinstance(cell, GatedRNN) and cell.is_compiled() and cell.rnn.num_layers == 1)
        and policy.input_layout() is not None
        and not overrides(policy, PolicyNetwork, ["values"])
        and all(is_default_head(net) and len(net) == 3 and net[1].negative_slope == LEAK for net in heads)
        and len(set(parameters := _parameters(policy))) == len(parameters)
    )


def _parameters(policy: Any) -> list[nn.Parameter]:
    """The cell's initial state and four weights, and then the four of each head."""
    layers = (net[index] for net in (policy.action_net, policy.value_net) for index in (0, 2))
    heads = (each for layer in layers for each in (layer.weight, layer.bias))
    return [policy.dynamics.initial, *policy.dynamics.rnn.all_weights[0], *heads]


class PlainPPOUpdate(Update):
    """For an update that passes `is_plain_ppo`, and has no `further_losses`."""

    def _steps(self) -> Iterator[Metrics]:
        optimizer = self.policy.optimizer
        for index, part in enumerate(self._parts()):
            gradients, metrics = self.gradients(part)
            if index and self.has_moved_too_far(metrics):
                return
            trained = (
                gradients.get(each) if each.requires_grad else None for each in parameters_of(optimizer)
            )
            descend(optimizer, list(trained), self.settings.max_grad_norm)
            yield metrics

    @cached_property
    def _constants(self) -> tuple[Any, list[nn.Parameter]]:
        return self.policy.input_layout(), _parameters(self.policy)

    def gradients(self, part: np.ndarray) -> tuple[dict[nn.Parameter, torch.Tensor], Metrics]:
        """Of the weighted sum of `Update.losses`."""
        layout, parameters = self._constants
        initial, *weights = (each.numpy(force=True) for each in parameters)
        cell, actor, critic = weights[:4], weights[4:8], weights[8:]
        sequences = self.rollout.sequences.select(part)
        inputs = array_inputs(layout, sequences.codes, sequences.actions, sequences.openings())
        state = initial[None].repeat(len(part), axis=0)
        state[~sequences.first] = sequences.memory
        packing = Packing.of(sequences.lengths + 1, sequences.starts, 1)
        (outputs, *_), kept = packed_forward(packing, inputs, state, *cell)

        i_states = outputs[rows := sequences.later_rows() - 1]
        (acting, logits), (judging, values) = _head(i_states, *actor), _head(i_states, *critic)
        d_logits, d_values, metrics = self._losses(self.rollout.steps_of(part), logits, values)
        d_acted, *of_actor = _head_backward(i_states, acting, actor[0], actor[2], d_logits)
        d_judged, *of_critic = _head_backward(i_states, judging, critic[0], critic[2], d_values)

        d_outputs = np.zeros_like(outputs)
        d_outputs[rows] = d_acted + self.policy.architecture.critic_gradient * d_judged
        _, d_state, *of_cell = packed_backward(kept, None, cell[1], [d_outputs])
        found = d_state[sequences.first].sum(axis=0), *of_cell, *of_actor, *of_critic
        return dict(zip(parameters, map(torch.from_numpy, found), strict=True)), metrics

    def _losses(
        self, steps: np.ndarray, logits: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Metrics]:
        """The gradients of the two heads' outputs, and what to log."""
        old_log_probs, advantages, returns, _, on_policy = (column[steps] for column in self.targets)
        masks, n = flatten(self.rollout.masks)[steps], len(steps)
        taken = np.arange(n), flatten(self.rollout.actions)[steps]
        clip, gain = self.clip or 0.0, float(self.policy.value_gain)

        log_policy = torch.from_numpy(np.where(masks, logits, IMPOSSIBLE)).log_softmax(1).numpy()
        policy = np.exp(log_policy)
        entropies = -(policy * log_policy).sum(axis=1)
        log_ratio = on_policy * (log_policy[taken] - old_log_probs)
        ratio = np.exp(log_ratio)
        objective, clipped = ratio * advantages, ratio.clip(1 - clip, 1 + clip) * advantages
        errors = gain * values[:, 0] - returns

        d_log_probs = -on_policy * objective * (objective <= clipped)
        d_logits = policy * (self.entropy_bonus * (log_policy + entropies[:, None]) - d_log_probs[:, None])
        d_logits[taken] += d_log_probs
        d_values = 2 * self.value_weight * gain * errors[:, None]
        means = np.mean([-np.minimum(objective, clipped), errors**2, entropies], axis=1).tolist()
        metrics = dict(zip(("policy_loss", "value_loss", "entropy"), means, strict=True))
        return masks * d_logits / n, d_values / n, metrics | self.movement(log_ratio, on_policy)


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
