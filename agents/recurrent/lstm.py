"""A torch LSTM run through the compiled loops."""

from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.recurrent import kernels

MAX_SIZE = 128  # past this the weights outgrow the cache, and torch's own kernels win


def fits_kernels(rnn: nn.RNNBase) -> bool:
    return isinstance(rnn, nn.LSTM) and rnn.hidden_size % 4 == 0 and rnn.hidden_size <= MAX_SIZE


def run_lstm(lstm: nn.RNNBase, inputs: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The outputs [T, B, H], and the last of `rows`, [2 × layers, B, H]: every h, then every c."""
    return _LSTM.apply(inputs, rows, *chain.from_iterable(lstm.all_weights))


class _LSTM(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: Tensor, *weights: Tensor) -> tuple[Tensor, Tensor]:
        (length, n, _), depth = x.shape, len(rows) // 2
        states = np.empty((len(rows), length + 1, *rows.shape[1:]), np.float32)
        states[:, 0], x, ctx.layers = rows.numpy(), x.flatten(0, 1), []
        for layer in range(depth):
            w_input, w_hidden, b_input, b_hidden = weights[4 * layer : 4 * layer + 4]
            gates = torch.addmm(b_input + b_hidden, x, w_input.T).numpy().reshape(length, n, -1)
            w, h, c = w_hidden.numpy().T.copy(), states[layer], states[depth + layer]
            kernels.lstm_forward(gates, w, h, c)
            ctx.layers.append((x, w_input, gates, w, h.reshape(-1, len(w))[:-n], c))
            x = torch.from_numpy(h[1:].reshape(-1, len(w)))
        return torch.from_numpy(h[1:]), torch.from_numpy(states[:, -1].copy())

    @staticmethod
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor | None, ...]:
        d_above, d_rows, depth = given[0], given[1].numpy().copy(), len(ctx.layers)
        d_weights: list[Tensor] = []
        for layer, (x, w_input, gates, w, h_before, c) in reversed(list(enumerate(ctx.layers))):
            d_outputs = d_above.contiguous().numpy()
            d_flat = kernels.lstm_backward(gates, w, c, d_outputs, d_rows[layer], d_rows[depth + layer])
            d_gates = torch.from_numpy(d_flat.reshape(len(x), -1))
            d_bias = d_gates.sum(0)
            d_weights[:0] = d_gates.T @ x, d_gates.T @ torch.from_numpy(h_before), d_bias, d_bias.clone()
            if layer or ctx.needs_input_grad[0]:
                d_above = (d_gates @ w_input).view(*gates.shape[:2], -1)
        return d_above if ctx.needs_input_grad[0] else None, torch.from_numpy(d_rows), *d_weights
