"""The policy's forward step on numpy arrays, for collection."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.memory import kernels
from agents.memory.rnn import GatedRNN, is_plain
from agents.recurrent.actions import ContinuousActions
from agents.recurrent.cells import NoMemory
from agents.recurrent.inputs import array_inputs
from agents.recurrent.layers import Standardizer
from agents.recurrent.policy import RecurrentPolicy


class Actor:
    """Runs the policy's own torch modules. It is good until the policy's next update."""

    def __init__(self, policy: RecurrentPolicy) -> None:
        self.policy = policy
        self.initial = policy.initial_state(1).memory

    @torch.no_grad()
    def inputs(
        self, codes: np.ndarray, actions: np.ndarray, rewards: np.ndarray, first: np.ndarray
    ) -> np.ndarray:
        return _array(self.policy.inputs(codes, actions, rewards, first))

    @torch.no_grad()
    def step(self, inputs: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The i-states [N, H] and the next memory, which is a packed state."""
        i_states, state = self.policy.dynamics.step(self.policy.tensor(inputs), self.policy.unpacked(memory))
        return _array(i_states), self.policy.layout.pack(state)

    @torch.no_grad()
    def action_outputs(self, i_states: np.ndarray) -> np.ndarray:
        return _array(self.policy.action_outputs(self.policy.tensor(i_states)))

    @torch.no_grad()
    def values(self, i_states: np.ndarray) -> np.ndarray:
        return _array(self.policy.values(self.policy.tensor(i_states)))


def make_actor(policy: RecurrentPolicy) -> Actor:
    """An `Actor` in which compiled code stands in for each part that is of an exact built-in type."""
    actor: Any = Actor(policy)
    if not policy.is_built_in:
        return actor
    if layout := policy.input_layout():
        actor.inputs = lambda codes, actions, _, first: array_inputs(layout, codes, actions, first)
    cell = policy.dynamics
    if isinstance(cell, GatedRNN) and cell.is_compiled():
        actor.step = cell.array_step()
    elif type(cell) is NoMemory:
        actor.step = cell.step  # it works on arrays as it is
    if not isinstance(policy.actions, ContinuousActions) and (head := head_weights(policy.action_net)):
        actor.action_outputs = lambda i_states: kernels.two_layers(i_states, *head)
    if critic := head_weights(policy.value_net):
        actor.values = lambda i_states: kernels.two_layers(i_states, *critic)[:, 0]
    return actor


def head_weights(net: nn.Sequential) -> Any:
    """The arguments of `kernels.two_layers`, or None unless the head is the default one."""
    layers: Any = list(net) if is_plain(net, nn.Sequential) else []
    kinds = [Standardizer] * (len(layers) - 3) + [nn.Linear, nn.LeakyReLU, nn.Linear]
    if len(layers) < 3 or not all(map(is_plain, layers, kinds)):
        return None
    *standardizers, first, activation, last = layers
    if first.bias is None or last.bias is None:
        return None
    w_first, b_first, w_last, b_last = map(_array, (first.weight, first.bias, last.weight, last.bias))
    for standardizer in standardizers:
        w_first = w_first * _array(standardizer.gain())
        b_first = b_first - w_first @ _array(standardizer.mean)
    return w_first.T.copy(), b_first.copy(), w_last.T.copy(), b_last.copy(), activation.negative_slope


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().contiguous().numpy()
