"""The policy's forward step on numpy arrays, for collection."""

import numpy as np
import torch
from torch import Tensor

from agents.recurrent import kernels
from agents.recurrent.lstm import fits_kernels
from agents.recurrent.networks import LEAK, Dynamics, NoDynamics
from agents.recurrent.policy import MlpLstmPolicy


class Actor:
    """A snapshot of the policy's weights, good until its next update."""

    def __init__(self, policy: MlpLstmPolicy) -> None:
        dynamics = self._dynamics = policy.dynamics
        self._tensor = policy.tensor
        self.initial = _array(dynamics.initial)
        w_raw, b_raw, w_last, b_last = policy.action_net.parameters()
        w_first = w_raw * policy.standardizer.gain()
        b_first = b_raw - w_first @ policy.standardizer.mean
        self._head = [_array(weights).T.copy() for weights in (w_first, b_first, w_last, b_last)]
        layers = (
            dynamics.rnn.all_weights if isinstance(dynamics, Dynamics) and fits_kernels(dynamics.rnn) else []
        )
        self._layers = [
            (_array(w_input).T.copy(), _array(w_hidden).T.copy(), _array(b_input + b_hidden))
            for w_input, w_hidden, b_input, b_hidden in layers
        ]

    def advance(self, inputs: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The i-states [N, H] and the new memory."""
        dynamics, tensor = self._dynamics, self._tensor
        if isinstance(dynamics, NoDynamics):
            return dynamics.gain * inputs[:, : dynamics.size], memory
        if not self._layers:
            with torch.no_grad():
                i_states, last = dynamics(tensor(inputs[None]), tensor(memory))
            return _array(i_states)[0], _array(last)
        memory = memory.copy()
        for layer, weights in enumerate(self._layers):
            inputs = kernels.lstm_step(inputs, *weights, memory, layer)
        return inputs, memory

    def logits(self, i_states: np.ndarray) -> np.ndarray:
        w_first, b_first, w_last, b_last = self._head
        hidden = kernels.affine(i_states, w_first, b_first)
        return np.maximum(hidden, LEAK * hidden) @ w_last + b_last


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()
