"""Torch's LSTM and GRU over whole sequences, run through the compiled loops."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.memory import kernels
from agents.memory.matmul import add_product


class Recurrence:
    """One layer's pass over time, and its gradient. `states` [rows, T + 1, B, H] has h, then an LSTM's c.

    `gates` [T, B, gates × H] is the inputs' share of the gates, with `input_bias`, and is overwritten.
    """

    def __init__(self, gates: np.ndarray, start: np.ndarray, w: np.ndarray, bias: np.ndarray) -> None:
        self.states = np.empty((len(start), len(gates) + 1, *start.shape[1:]), np.float32)
        self.states[:, 0] = start
        self._gates, self._w, self._shares = gates, w, None
        if len(start) == 2:
            kernels.lstm_forward(gates, w.T.copy(), *self.states)
        else:
            self._shares = kernels.gru_forward(gates, w.T.copy(), bias, self.states[0])

    def backward(self, d_states: np.ndarray, d_last: np.ndarray) -> tuple[np.ndarray, ...]:
        """The gradients at the constructor's arguments, from those at each later h and at the last rows."""
        gates, w, states, d_start = self._gates, self._w, self.states, d_last.copy()
        if self._shares is None:
            d_gates = d_shares = kernels.lstm_backward(gates, w, states[1], d_states, *d_start)
            d_bias = np.zeros(len(w), np.float32)
        else:
            d_gates, d_shares = kernels.gru_backward(gates, self._shares, w, states[0], d_states, *d_start)
            d_bias = d_shares.reshape(-1, len(w)).sum(0)
        d_w = np.zeros_like(w)
        add_product(d_shares.reshape(-1, len(w)).T, states[0, :-1].reshape(-1, w.shape[1]), d_w)
        return d_gates, d_start, d_w, d_bias


def input_bias(b_input: Any, b_hidden: Any, is_lstm: bool) -> Any:
    """An LSTM only adds its two biases, so both go with the inputs. A GRU gates its second one."""
    return b_input + b_hidden if is_lstm else b_input


def run_layers(rnn: nn.RNNBase, inputs: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The outputs [T, B, H] and the last of `rows`, which has each layer's h and then an LSTM's c."""
    layers: Any = rnn.all_weights
    starts, lasts = rows.unflatten(0, (-1, len(layers))).unbind(1), []
    for start, (w_input, w_hidden, b_input, b_hidden) in zip(starts, layers, strict=True):
        gates = nn.functional.linear(inputs, w_input, input_bias(b_input, b_hidden, len(start) == 2))
        inputs, last = _WithAutograd.apply(gates, start, w_hidden, b_hidden)
        lasts.append(last)
    return inputs, torch.stack(lasts, dim=1).flatten(0, 1)


class _WithAutograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gates: Tensor, start: Tensor, w: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        ctx.recurrence = Recurrence(gates.contiguous().numpy(), start.numpy(), w.numpy().copy(), bias.numpy())
        states = ctx.recurrence.states
        return torch.from_numpy(states[0, 1:]), torch.from_numpy(states[:, -1].copy())

    @staticmethod
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor, ...]:
        d_states, d_last = (each.contiguous().numpy() for each in given)
        return tuple(map(torch.from_numpy, ctx.recurrence.backward(d_states, d_last)))
