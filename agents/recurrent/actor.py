"""The policy's forward step in numpy. On a few envs torch spends most of its time on dispatch."""

import numpy as np
from torch import Tensor, nn

from agents.recurrent.networks import LEAK, NoDynamics
from agents.recurrent.policy import MlpLstmPolicy


class Actor:
    """A snapshot of the policy's weights, good until its next update."""

    def __init__(self, policy: MlpLstmPolicy) -> None:
        self._dynamics = policy.dynamics
        self.initial = _array(policy.dynamics.initial)
        self._head = [_array(parameter).T.copy() for parameter in policy.action_net.parameters()]
        self._layers: list[list[np.ndarray]] = []
        if not isinstance(policy.dynamics, NoDynamics):
            rnn = policy.dynamics.rnn
            self._is_lstm = isinstance(rnn, nn.LSTM)
            # σ(x) = (1 + tanh(x / 2)) / 2, so with halved weights one tanh serves all the gates.
            halves = np.repeat(
                np.float32([0.5, 0.5, 1, 0.5] if self._is_lstm else [0.5, 0.5, 1]), rnn.hidden_size
            )
            self._layers = [
                [np.ascontiguousarray(_array(weight).T * halves) for weight in layer]
                for layer in rnn.all_weights
            ]

    def advance(self, inputs: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The i-states [N, H] and the new memory."""
        if isinstance(self._dynamics, NoDynamics):
            return self._dynamics.gain * inputs[:, : self._dynamics.size], memory
        new, size, depth = np.empty_like(memory), memory.shape[-1], len(self._layers)
        for layer, (w_input, w_hidden, b_input, b_hidden) in enumerate(self._layers):
            outer, inner = inputs @ w_input + b_input, memory[:, layer] @ w_hidden + b_hidden
            if self._is_lstm:
                squashed = np.tanh(outer + inner)
                gates = 0.5 * squashed + 0.5
                cell = gates[:, size : 2 * size] * memory[:, depth + layer]
                cell += gates[:, :size] * squashed[:, 2 * size : 3 * size]
                new[:, depth + layer] = cell
                inputs = gates[:, 3 * size :] * np.tanh(cell)
            else:
                gates = 0.5 * np.tanh(outer[:, : 2 * size] + inner[:, : 2 * size]) + 0.5
                proposal = np.tanh(outer[:, 2 * size :] + gates[:, :size] * inner[:, 2 * size :])
                inputs = proposal + gates[:, size:] * (memory[:, layer] - proposal)
            new[:, layer] = inputs
        return inputs, new

    def logits(self, i_states: np.ndarray) -> np.ndarray:
        w_first, b_first, w_last, b_last = self._head
        hidden = i_states @ w_first + b_first
        return np.maximum(hidden, LEAK * hidden) @ w_last + b_last


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()
