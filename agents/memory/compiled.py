"""Torch's LSTM and GRU over whole sequences, as one autograd operation on the compiled loops."""

from collections.abc import Sequence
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


def packed_forward(packing: Packing, *given: np.ndarray) -> tuple[list[np.ndarray], tuple]:
    """One layer, from inputs [R, D], a state [B, K, H] and its weights, to its K parts after each row.

    Those parts are h, and then an LSTM's c, [R, H] each. The second result is for `packed_backward`.
    """
    x, state, w_input, w_hidden, b_input, b_hidden = given
    n, kinds, size = state.shape
    x = x.take(packing.rows, axis=0)
    states = np.empty((kinds, n + len(x), size), np.float32)
    states[:, :n] = state[packing.sequences].swapaxes(0, 1)
    weights = w_input.T.copy(), w_hidden.T.copy(), b_input, b_hidden
    kept = packing, x, states, *kernels.layer_forward(x, weights, states, packing.sizes)
    return [_unpacked(part[n:], packing.rows) for part in states], kept


def packed_backward(
    kept: tuple, w_input: np.ndarray | None, w_hidden: np.ndarray, d_parts: Sequence[np.ndarray | None]
) -> list[Any]:
    """The gradients of `packed_forward`'s arrays. Without `w_input`, that of the inputs is None."""
    packing, x, states, gates, shares = kept
    n, d_states = len(packing.sequences), np.zeros_like(states)
    for d_packed, d_part in zip(d_states, d_parts, strict=False):
        if d_part is not None:
            d_packed[n:] = d_part.take(packing.rows, axis=0)
    d_gates, d_w_hidden, d_b_hidden = kernels.layer_backward(
        gates, shares, w_hidden, states, packing.sizes, d_states
    )
    d_w_input, d_b_input = kernels.affine_backward(x, d_gates)
    d_x = None
    if w_input is not None:
        add_product(d_gates, w_input, packed := np.zeros_like(x))
        d_x = _unpacked(packed, packing.rows)
    d_state = _unpacked(d_states[:, :n].swapaxes(0, 1), packing.sequences)
    return [d_x, d_state, d_w_input.T.copy(), d_w_hidden, d_b_input, d_b_hidden]


class PackedRNN(torch.autograd.Function):
    """`packed_forward`, on tensors."""

    @staticmethod
    def forward(ctx: Any, packing: Packing, *given: Tensor) -> tuple[Tensor, ...]:
        parts, ctx.kept = packed_forward(packing, *(tensor.numpy() for tensor in given))
        ctx.save_for_backward(*given[2:4])
        ctx.set_materialize_grads(False)
        return tuple(map(torch.from_numpy, parts))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        w_input, w_hidden = (tensor.numpy(force=True) for tensor in ctx.saved_tensors)
        d_parts = [None if each is None else each.numpy() for each in given]
        found = packed_backward(ctx.kept, w_input if ctx.needs_input_grad[1] else None, w_hidden, d_parts)
        return None, *(None if each is None else torch.from_numpy(each) for each in found)


def _unpacked(packed: np.ndarray, places: np.ndarray) -> np.ndarray:
    array = np.empty(packed.shape, packed.dtype)
    array[places] = packed
    return array
