"""A one-layer LSTM or GRU over whole sequences, and its gradient."""

from functools import cached_property
from typing import Any

import numpy as np

from agents.memory import kernels
from agents.memory.matmul import add_product
from agents.memory.rnn import GatedRNN
from agents.recurrent.compiled.head import Gradients, array
from agents.recurrent.inputs import array_inputs
from agents.recurrent.network import PolicyNetwork
from agents.recurrent.sequences import Sequences


def can_unroll(policy: PolicyNetwork) -> bool:
    cell = policy.dynamics
    is_ours = isinstance(cell, GatedRNN) and cell.is_compiled() and cell.rnn.num_layers == 1
    return is_ours and policy.input_layout() is not None


class Unrolled:
    """`i_states` and `next_i_states` are those of `policy.batch(sequences)`."""

    def __init__(self, policy: PolicyNetwork, sequences: Sequences) -> None:
        cell: Any = policy.dynamics
        layout: Any = policy.input_layout()
        self._parameters, self._first = (*cell.rnn.all_weights[0], cell.initial), sequences.first
        w_input, w_hidden, b_input, b_hidden, initial = map(array, self._parameters)
        rows = sequences.padded_rows()
        (length, n), flat = rows.shape, rows.ravel()
        x = array_inputs(layout, sequences.codes[flat], sequences.actions[flat], sequences.openings()[flat])
        states = np.empty((len(initial), length + 1, n, initial.shape[1]), np.float32)
        states[:, 0] = initial[:, None]
        states[:, 0, ~sequences.first] = sequences.memory.reshape(-1, *initial.shape).swapaxes(0, 1)
        is_lstm, w, self._shares = len(initial) == 2, w_hidden.T.copy(), None
        gates = kernels.affine(x, w_input.T.copy(), b_input + is_lstm * b_hidden).reshape(length, n, -1)
        if is_lstm:
            kernels.lstm_forward(gates, w, *states)
        else:
            self._shares = kernels.gru_forward(gates, w, b_hidden, states[0])
        sequence, time = sequences.steps()
        self._kept, self._places = (x, gates, w_hidden, states), time * n + sequence
        self._outputs = states[0, 1:].reshape(length * n, -1)
        self.i_states = self._outputs.take(self._places, axis=0)

    @cached_property
    def next_i_states(self) -> np.ndarray:
        return self._outputs.take(self._places + len(self._first), axis=0)

    def backward(
        self, d_i_states: np.ndarray, gradients: Gradients, d_next: np.ndarray | None = None
    ) -> None:
        """Enters the gradients of the cell's parameters."""
        x, gates, w, states = self._kept
        d_flat = np.zeros_like(self._outputs)
        d_flat[self._places] = d_i_states
        if d_next is not None:
            d_flat[self._places + len(self._first)] += d_next
        d_outputs, d_start = d_flat.reshape(*gates.shape[:2], -1), np.zeros_like(states[:, 0])
        if self._shares is None:
            d_gates = d_shares = kernels.lstm_backward(gates, w, states[1], d_outputs, *d_start)
        else:
            d_gates, d_shares, d_start[0] = kernels.gru_backward(gates, self._shares, w, states[0], d_outputs)
        d_gates, d_shares = d_gates.reshape(len(x), -1), d_shares.reshape(len(x), -1)
        d_input, d_bias = kernels.affine_backward(x, d_gates)
        d_hidden = np.zeros_like(w)
        add_product(d_shares.T, states[0, :-1].reshape(len(x), -1), d_hidden)
        d_hidden_bias = d_bias.copy() if self._shares is None else d_shares.sum(0)
        found = d_input.T.copy(), d_hidden, d_bias, d_hidden_bias, d_start[:, self._first].sum(1)
        gradients.update(zip(self._parameters, found, strict=True))
