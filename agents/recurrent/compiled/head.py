"""A default head, two linear layers with a leaky ReLU between them, for acting without torch."""

from typing import Any, NamedTuple

import numpy as np
from torch import nn

from agents.memory.matmul import add_product
from agents.memory.overrides import is_plain
from agents.recurrent.layers import Half, Standardizer
from pomdp_gym.compiling import njit_across_files

_LAYERS = (nn.Linear, nn.LeakyReLU, nn.Linear)


class HeadWeights(NamedTuple):
    first: np.ndarray  # transposed
    first_bias: np.ndarray
    leak: np.float32
    last: np.ndarray
    last_bias: np.ndarray


def is_default_head(net: nn.Module) -> bool:
    layers: Any = list(net._modules.values()) if is_plain(net, nn.Sequential) else []
    return (
        len(layers) >= len(_LAYERS)
        and all(is_plain(reader, Standardizer, Half) for reader in layers[:-3])
        and all(map(is_plain, layers[-3:], _LAYERS))
        and all(layers[i].bias is not None for i in (-3, -1))
    )


def head_weights(net: Any) -> HeadWeights:
    """Of a net that passes `is_default_head`, with what comes before its first layer folded into that."""
    *readers, first, activation, last = net
    weight, bias = first.weight.numpy(force=True), first.bias.numpy(force=True)
    for reader in reversed(readers):
        if isinstance(reader, Half):
            weight = np.kron(np.eye(2, dtype=np.float32)[reader.index], weight)
        else:
            weight = weight * reader.gain().numpy()
            bias = bias - weight @ reader.mean.numpy()
    leak = np.float32(activation.negative_slope)
    return HeadWeights(
        weight.T.copy(), bias, leak, last.weight.numpy(force=True), last.bias.numpy(force=True)
    )


@njit_across_files(fastmath=True)
def head_outputs(weights: HeadWeights, x: np.ndarray) -> np.ndarray:
    first, first_bias, leak, last, last_bias = weights
    hidden = np.zeros((len(x), len(first_bias)), np.float32)
    outputs = np.empty((len(x), len(last_bias)), np.float32)
    add_product(x, first, hidden)
    for row in range(len(x)):
        for j in range(len(first_bias)):
            value = hidden[row, j] + first_bias[j]
            hidden[row, j] = value if value > 0 else leak * value
        for k in range(len(last_bias)):
            total = last_bias[k]
            for j in range(len(first_bias)):
                total += hidden[row, j] * last[k, j]
            outputs[row, k] = total
    return outputs
