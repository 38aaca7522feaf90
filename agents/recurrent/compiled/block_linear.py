"""A linear layer with a block of outputs for each action, of which each row needs only one."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from agents.memory.overrides import is_plain
from pomdp_gym.compiling import njit


def block_outputs(layer: nn.Module, x: Tensor, chosen: Tensor, size: int) -> Tensor:
    """For each row of x, the chosen block of `size` outputs of the layer."""
    if not (x.is_cpu and is_plain(layer, nn.Linear)):
        return layer(x).unflatten(1, (-1, size))[range(len(chosen)), chosen]
    return BlockLinear.apply(x, *(each.unflatten(0, (-1, size)) for each in layer.parameters()), chosen)


class BlockLinear(torch.autograd.Function):
    """weight[chosen] x + bias[chosen] on a CPU, from x [N, H], weight [A, O, H], bias [A, O] and chosen [N].

    Computing all A blocks and dropping the others would cost A times as much.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, chosen: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight, chosen)
        return torch.from_numpy(_forward(*_arrays(x, weight, bias, chosen)))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        return *map(torch.from_numpy, _backward(*_arrays(*ctx.saved_tensors, d_outputs))), None


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.contiguous().numpy() for tensor in tensors]


@njit(cache=True, fastmath=True)
def _forward(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    outputs = bias[chosen]
    for row, block in enumerate(chosen):
        for k in range(weight.shape[1]):
            total = outputs[row, k]
            for j in range(weight.shape[2]):
                total += x[row, j] * weight[block, k, j]
            outputs[row, k] = total
    return outputs


@njit(cache=True, fastmath=True)
def _backward(
    x: np.ndarray, weight: np.ndarray, chosen: np.ndarray, d_outputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    d_x, d_weight, d_bias = np.zeros_like(x), np.zeros_like(weight), np.zeros(weight.shape[:2], x.dtype)
    for row, block in enumerate(chosen):
        for k in range(weight.shape[1]):
            factor = d_outputs[row, k]
            d_bias[block, k] += factor
            for j in range(weight.shape[2]):
                d_weight[block, k, j] += factor * x[row, j]
            for j in range(weight.shape[2]):
                d_x[row, j] += factor * weight[block, k, j]
    return d_x, d_weight, d_bias
