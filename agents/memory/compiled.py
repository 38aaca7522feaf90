"""Torch's LSTM and GRU over whole sequences, as one autograd operation on the compiled loops."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from agents.memory import kernels
from agents.memory.matmul import add_product


class Packing(NamedTuple):
    """B sequences with R rows in all, ordered by time and then longest first, so that none needs padding."""

    sequences: np.ndarray  # [B], longest first
    rows: np.ndarray  # [R], where each packed row lies among the given ones
    sizes: np.ndarray  # [T], how many sequences reach each step

    @classmethod
    def of(cls, lengths: np.ndarray, starts: np.ndarray, stride: int) -> "Packing":
        """Step t of sequence i is the given row starts[i] + t × stride."""
        sequences = np.argsort(-lengths, kind="stable")
        time = np.arange(lengths.max())[:, None]
        reached = time < lengths[sequences]
        return cls(sequences, (starts[sequences] + time * stride)[reached], reached.sum(1))


class PackedRNN(torch.autograd.Function):
    """One layer, from inputs [R, D] and a state [B, K, H], to its K parts after each row, [R, H] each.

    Those parts are h, and then an LSTM's c.
    """

    @staticmethod
    def forward(ctx: Any, packing: Packing, *given: Tensor) -> tuple[Tensor, ...]:
        x, state, w_input, w_hidden, b_input, b_hidden = (tensor.numpy() for tensor in given)
        n, kinds, size = state.shape
        x = x.take(packing.rows, axis=0)
        states = np.empty((kinds, n + len(x), size), np.float32)
        states[:, :n] = state[packing.sequences].swapaxes(0, 1)
        weights = w_input.T.copy(), w_hidden.T.copy(), b_input, b_hidden
        ctx.kept = packing, x, states, *kernels.layer_forward(x, weights, states, packing.sizes)
        ctx.save_for_backward(*given[2:4])
        ctx.set_materialize_grads(False)
        return tuple(_unpacked(part[n:], packing.rows) for part in states)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        packing, x, states, gates, shares = ctx.kept
        w_input, w_hidden = (tensor.numpy(force=True) for tensor in ctx.saved_tensors)
        n = len(packing.sequences)
        d_states = np.zeros_like(states)
        for d_part, each in zip(d_states, given, strict=True):
            if each is not None:
                d_part[n:] = each.numpy().take(packing.rows, axis=0)
        d_gates, d_w_hidden, d_b_hidden = kernels.layer_backward(
            gates, shares, w_hidden, states, packing.sizes, d_states
        )
        d_w_input, d_b_input = kernels.affine_backward(x, d_gates)
        d_x = None
        if ctx.needs_input_grad[1]:
            add_product(d_gates, w_input, packed := np.zeros_like(x))
            d_x = _unpacked(packed, packing.rows)
        d_state = _unpacked(d_states[:, :n].swapaxes(0, 1), packing.sequences)
        d_weights = d_w_input.T.copy(), d_w_hidden, d_b_input, d_b_hidden
        return None, d_x, d_state, *map(torch.from_numpy, d_weights)


def _unpacked(packed: np.ndarray, places: np.ndarray) -> Tensor:
    array = np.empty(packed.shape, packed.dtype)
    array[places] = packed
    return torch.from_numpy(array)
