"""The policy's forward step on numpy arrays, for collection."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from agents.memory import kernels
from agents.memory.rnn import GatedRNN, is_plain
from agents.recurrent.actions import ContinuousActions, ListedActions
from agents.recurrent.cells import NoMemory
from agents.recurrent.encoding import CLIP, Encoder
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
    if not vars(type(policy)).get("built_in"):
        return actor
    reads_more = policy.extractors or policy.architecture.previous_reward
    if isinstance(policy.actions, ListedActions) and is_plain(policy.encoder, Encoder) and not reads_more:
        actor.inputs = _compiled_inputs(policy)
    cell = policy.dynamics
    if isinstance(cell, GatedRNN) and cell.is_compiled():
        actor.step = cell.array_step()
    elif type(cell) is NoMemory:
        actor.step = cell.step  # it works on arrays as it is
    if not isinstance(policy.actions, ContinuousActions) and (logits := _compiled_head(policy.action_net)):
        actor.action_outputs = logits
    if critic := _compiled_head(policy.value_net):
        actor.values = lambda i_states: critic(i_states)[:, 0]
    return actor


def _compiled_inputs(policy: RecurrentPolicy) -> Callable[..., np.ndarray]:
    encoder = policy.encoder
    moments = _array(encoder.mean), _array(encoder.deviation())
    layout = encoder.offsets, encoder.one_hot_size, *moments, policy.encoded_gain, policy.actions.size
    return lambda codes, actions, _, first: _inputs(codes, actions, first, *layout)


def _compiled_head(net: nn.Sequential) -> Callable[[np.ndarray], np.ndarray] | None:
    """None unless the head is the default one."""
    layers: Any = list(net) if is_plain(net, nn.Sequential) else []
    kinds = [Standardizer] * (len(layers) - 3) + [nn.Linear, nn.LeakyReLU, nn.Linear]
    if len(layers) < 3 or not all(map(is_plain, layers, kinds)):
        return None
    *standardizers, first, activation, last = layers
    if first.bias is None or last.bias is None:
        return None
    w_first, b_first = first.weight, first.bias
    for standardizer in standardizers:
        w_first = w_first * standardizer.gain()
        b_first = b_first - w_first @ standardizer.mean
    weights: Any = [_array(each).T.copy() for each in (w_first, b_first, last.weight, last.bias)]
    weights.append(activation.negative_slope)
    return lambda i_states: kernels.two_layers(i_states, *weights)


@njit(cache=True, boundscheck=True)
def _inputs(
    codes: np.ndarray,
    actions: np.ndarray,
    first: np.ndarray,
    offsets: np.ndarray,
    one_hot_size: int,
    mean: np.ndarray,
    deviation: np.ndarray,
    gain: float,
    n_actions: int,
) -> np.ndarray:
    size = one_hot_size + len(mean)
    inputs = np.zeros((len(codes), size + n_actions + 1), np.float32)
    for row in range(len(codes)):
        for k in range(len(offsets)):
            inputs[row, offsets[k] + int(codes[row, k])] = gain
        for k in range(len(mean)):
            real = (codes[row, len(offsets) + k] - mean[k]) / deviation[k]
            inputs[row, one_hot_size + k] = gain * min(max(real, -CLIP), CLIP)
        inputs[row, size + (n_actions if first[row] else actions[row])] = 1
    return inputs


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().contiguous().numpy()
