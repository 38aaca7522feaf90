"""The step of a one-layer LRU on numpy arrays, for acting. Torch's calls would cost more than their work."""

from collections.abc import Sequence

import numpy as np
from numpy import float32 as f32
from torch import Tensor

from agents.memory.kernels import affine, compiled

NORM_EPSILON = 1e-5  # torch's


def step_weights(parameters: Sequence[Tensor]) -> tuple:
    """What `lru_step` takes, from `LRU.weights()`."""
    w, bias, *first_norm, nu, theta, b, c_and_d, c_bias, gain, shift = (
        each.data.numpy() for each in parameters
    )
    rate = np.exp(nu)
    drive = b.T * np.sqrt(-np.expm1(-2 * rate)).repeat(2)
    layers = (w.T.copy(), bias), (drive.copy(), np.zeros(len(b), f32)), (c_and_d.T.copy(), c_bias)
    return *layers, tuple(first_norm), (gain, shift), np.exp(1j * theta - rate)


@compiled
def lru_step(weights: tuple, x: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    embedding, drive, mixing, first_norm, last_norm, decay = weights
    before_gelu = _normalized(affine(x, *embedding), *first_norm)
    embedded = before_gelu * _normal_cdf(before_gelu)
    h = affine(embedded, *drive)
    for i in range(len(h)):
        for j in range(len(decay)):
            kept = decay[j] * complex(state[i, 0, j, 0], state[i, 0, j, 1])
            h[i, 2 * j] += kept.real
            h[i, 2 * j + 1] += kept.imag
    mixed = affine(np.concatenate((h, embedded), axis=1), *mixing)
    return np.tanh(_normalized(mixed, *last_norm)), h.reshape(state.shape)


@compiled
def _normal_cdf(x: np.ndarray) -> np.ndarray:
    """Formula 26.2.19 of Abramowitz and Stegun. Within 1e-6, and unlike libm's erf it vectorizes."""
    values, out = x.ravel(), np.empty(x.size, f32)
    for i in range(x.size):
        s = min(abs(values[i]), f32(8))
        p = f32(0.0032776263) + s * (f32(0.0000380036) + s * (f32(0.0000488906) + s * f32(0.000005383)))
        tail = f32(0.5) / (f32(1) + s * (f32(0.049867347) + s * (f32(0.0211410061) + s * p))) ** 16
        out[i] = f32(1) - tail if values[i] > 0 else tail
    return out.reshape(x.shape)


@compiled
def _normalized(x: np.ndarray, gain: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Layer normalization."""
    out, size = np.empty_like(x), x.shape[1]
    for i in range(len(x)):
        mean, variance = f32(0), f32(0)
        for j in range(size):
            mean += x[i, j] / f32(size)
        for j in range(size):
            variance += (x[i, j] - mean) ** 2 / f32(size)
        scale = f32(1) / np.sqrt(variance + f32(NORM_EPSILON))
        for j in range(size):
            out[i, j] = (x[i, j] - mean) * scale * gain[j] + bias[j]
    return out
