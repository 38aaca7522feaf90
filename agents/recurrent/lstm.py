"""A torch LSTM run through the compiled loops."""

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
    first, h, c = rows.unbind(), [], []
    for layer, weights in enumerate(lstm.all_weights):
        inputs, cell = _Layer.apply(inputs, first[layer], first[lstm.num_layers + layer], *weights)
        h.append(inputs[-1])
        c.append(cell)
    return inputs, torch.stack(h + c)


class _Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        x, h_first, c_first, w_input, w_hidden, b_input, b_hidden = (tensor.detach() for tensor in tensors)
        h, c = np.empty((2, len(x) + 1, *h_first.shape), np.float32)
        h[0], c[0] = h_first.numpy(), c_first.numpy()
        gates = torch.addmm(b_input + b_hidden, x.flatten(0, 1), w_input.T).numpy().reshape(*x.shape[:2], -1)
        w = w_hidden.numpy().T.copy()
        kernels.lstm_forward(gates, w, h, c)
        ctx.kept = x, w_input, gates, w, h, c
        return torch.from_numpy(h[1:]), torch.from_numpy(c[-1])

    @staticmethod
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor | None, ...]:
        x, w_input, gates, w, h, c = ctx.kept
        d_outputs, d_c = given[0].contiguous().numpy(), given[1].numpy().copy()
        d_h = np.zeros_like(d_c)
        d_gates = torch.from_numpy(kernels.lstm_backward(gates, w, c, d_outputs, d_h, d_c)).flatten(0, 1)
        d_x = (d_gates @ w_input).view(x.shape) if ctx.needs_input_grad[0] else None
        d_weights = (d_gates.T @ each.flatten(0, 1) for each in (x, torch.from_numpy(h[:-1])))
        d_bias = d_gates.sum(0)
        return d_x, torch.from_numpy(d_h), torch.from_numpy(d_c), *d_weights, d_bias, d_bias.clone()
