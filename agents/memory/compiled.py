"""Torch's LSTM and GRU, run through the compiled loops."""

from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.memory import kernels


def run_lstm(lstm: nn.RNNBase, inputs: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The outputs [T, B, H], and the last of `rows`, [2 × layers, B, H]: every h, then every c."""
    return _LSTM.apply(inputs, rows, *chain.from_iterable(lstm.all_weights))


def run_gru(gru: nn.RNNBase, inputs: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The outputs [T, B, H], and the last of `rows`, [layers, B, H]."""
    lasts = []
    for first, weights in zip(rows, gru.all_weights, strict=True):
        inputs = _GRULayer.apply(inputs, first, *weights)
        lasts.append(inputs[-1])
    return inputs, torch.stack(lasts)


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
            ctx.layers.append((x, w_input, gates, w_hidden.numpy().copy(), h.reshape(-1, len(w))[:-n], c))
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


class _GRULayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, first: Tensor, *weights: Tensor) -> Tensor:
        (length, n, _), (w_input, w_hidden, b_input, b_hidden) = x.shape, weights
        h = np.empty((length + 1, *first.shape), np.float32)
        h[0], x, w = first.numpy(), x.flatten(0, 1), w_hidden.numpy().T.copy()
        gates = torch.addmm(b_input, x, w_input.T).numpy().reshape(length, n, -1)
        ctx.kept = (
            x,
            w_input,
            gates,
            kernels.gru_forward(gates, w, b_hidden.numpy(), h),
            w_hidden.numpy().copy(),
            h,
        )
        return torch.from_numpy(h[1:])

    @staticmethod
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor | None, ...]:
        x, w_input, gates, shares, w, h = ctx.kept
        gradients = kernels.gru_backward(gates, shares, w, h, given[0].contiguous().numpy())
        d_gates, d_shares, d_first, before = (
            torch.from_numpy(each.reshape(-1, each.shape[-1])) for each in (*gradients, h[:-1])
        )
        d_x = (d_gates @ w_input).view(*gates.shape[:2], -1) if ctx.needs_input_grad[0] else None
        return d_x, d_first, d_gates.T @ x, d_shares.T @ before, d_gates.sum(0), d_shares.sum(0)
