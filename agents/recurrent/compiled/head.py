"""A default head, two linear layers with a leaky ReLU between them, and its gradient."""

from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor, nn

from agents.memory.matmul import add_product
from agents.memory.overrides import is_plain
from agents.recurrent.layers import Standardizer
from pomdp_gym.compiling import njit_across_files

Gradients = dict[Tensor, np.ndarray]  # of each parameter
compiled = njit_across_files(fastmath=True)


def array(tensor: Tensor) -> np.ndarray:
    """It shares the tensor's memory."""
    return tensor.data.numpy()


def is_default_head(net: nn.Module, kind: type = nn.Sequential) -> bool:
    layers: Any = list(net._modules.values()) if is_plain(net, kind) else []
    kinds = [Standardizer] * (len(layers) == 4) + [nn.Linear, nn.LeakyReLU, nn.Linear]
    return (
        len(layers) == len(kinds)
        and all(map(is_plain, layers, kinds))
        and all(layers[i]._parameters["bias"] is not None for i in (-3, -1))
    )


class Head:
    """For a net that passes `is_default_head`. It is good until the weights change.

    The outputs may form `blocks` equal blocks, one for each action, of which each row then chooses one.
    """

    def __init__(self, net: nn.Module, blocks: int = 1) -> None:
        layers: Any = net._modules.values()
        *self._standardizer, first, self._activation, last = layers
        self._parameters = [layer._parameters[name] for layer in (first, last) for name in ("weight", "bias")]
        self._blocks = blocks

    @cached_property
    def weights(self) -> tuple:
        """What `head_forward` takes."""
        w_first, b_first, w_last, b_last = map(array, self._parameters)
        mean, gain = np.zeros(w_first.shape[1], np.float32), np.ones(w_first.shape[1], np.float32)
        for each in self._standardizer:
            mean, variance = (each._buffers[name].numpy() for name in ("mean", "variance"))
            gain = (variance + each.LEAST_VARIANCE) ** -0.5
        self._inputs = w_first, mean, gain
        last = w_last.reshape(self._blocks, -1, len(w_first)), b_last.reshape(self._blocks, -1)
        return *_folded(b_first, *self._inputs), np.float32(self._activation.negative_slope), *last

    def __call__(self, x: np.ndarray, chosen: np.ndarray | None = None) -> np.ndarray:
        """The outputs of each row's chosen block, or all outputs."""
        weights = self.weights
        if chosen is None:
            chosen, (w_last, b_last) = np.zeros(len(x), np.int64), weights[3:]
            weights = *weights[:3], w_last.reshape(1, b_last.size, -1), b_last.reshape(1, -1)
        hidden, outputs = head_forward(x, weights, chosen)
        self._latest = x, chosen, hidden
        return outputs

    def backward(self, d_outputs: np.ndarray, gradients: Gradients, d_x: np.ndarray | None = None) -> None:
        """Of the latest call. It adds the parameters' gradients to `gradients`, and the input's to `d_x`."""
        x, chosen, hidden = self._latest
        d_hidden, *found = _backward(x, self.weights, *self._inputs[1:], chosen, hidden, d_outputs)
        for parameter, gradient in zip(self._parameters, found, strict=True):  # two heads may share a layer
            gradients[parameter] = gradients[parameter] + gradient if parameter in gradients else gradient
        if d_x is not None:
            add_product(d_hidden, self.weights[0].T.copy(), d_x)


@compiled
def _folded(
    bias: np.ndarray, w: np.ndarray, mean: np.ndarray, gain: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The transposed weights and the bias of one layer that standardizes its inputs too."""
    scaled, shifted = np.empty((len(mean), len(w)), np.float32), bias.copy()
    for k in range(len(mean)):
        for j in range(len(w)):
            scaled[k, j] = w[j, k] * gain[k]
            shifted[j] -= scaled[k, j] * mean[k]
    return scaled, shifted


@compiled
def head_forward(x: np.ndarray, weights: tuple, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    w_first, b_first, leak, w_last, b_last = weights
    size = len(b_first)
    hidden, outputs = np.zeros((len(x), size), np.float32), np.empty((len(x), b_last.shape[1]), np.float32)
    add_product(x, w_first, hidden)
    for row in range(len(x)):
        for j in range(size):
            value = hidden[row, j] + b_first[j]
            hidden[row, j] = value if value > 0 else leak * value
        block = chosen[row]
        for k in range(b_last.shape[1]):
            total = b_last[block, k]
            for j in range(size):
                total += hidden[row, j] * w_last[block, k, j]
            outputs[row, k] = total
    return hidden, outputs


@compiled
def _backward(
    x: np.ndarray,
    weights: tuple,
    mean: np.ndarray,
    gain: np.ndarray,
    chosen: np.ndarray,
    hidden: np.ndarray,
    d: np.ndarray,
) -> tuple:
    _, b_first, leak, w_last, b_last = weights
    size = len(b_first)
    d_hidden, d_bias = np.zeros_like(hidden), np.zeros_like(b_first)
    d_last, d_last_bias = np.zeros_like(w_last), np.zeros_like(b_last)
    for row in range(len(x)):
        block = chosen[row]
        for k in range(d.shape[1]):
            factor = d[row, k]
            d_last_bias[block, k] += factor
            for j in range(size):
                d_last[block, k, j] += factor * hidden[row, j]
                d_hidden[row, j] += factor * w_last[block, k, j]
        for j in range(size):
            d_hidden[row, j] *= np.float32(1) if hidden[row, j] > 0 else leak
            d_bias[j] += d_hidden[row, j]
    d_first = np.zeros((size, x.shape[1]), np.float32)
    add_product(d_hidden.T, x, d_first)
    for j in range(size):
        for k in range(len(mean)):
            d_first[j, k] = (d_first[j, k] - d_bias[j] * mean[k]) * gain[k]
    return d_hidden, d_first, d_bias, d_last.reshape(-1, size), d_last_bias.ravel()


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Over each row."""
    shifted = _less_largest(logits)
    return shifted - np.log(np.einsum("ij->i", np.exp(shifted)))[:, None]


@compiled
def _less_largest(logits: np.ndarray) -> np.ndarray:
    """numpy is slow to reduce many short rows."""
    shifted = np.empty_like(logits)
    for row in range(len(logits)):
        largest = logits[row, 0]
        for k in range(logits.shape[1]):
            largest = max(largest, logits[row, k])
        for k in range(logits.shape[1]):
            shifted[row, k] = logits[row, k] - largest
    return shifted
