"""A one-layer LRU on numpy arrays, with its gradient. Torch's calls would cost more than their work."""

from collections.abc import Sequence

import numpy as np
from numpy import float32 as f32
from torch import Tensor

from agents.memory.kernels import affine, affine_backward, compiled
from agents.memory.matmul import add_product
from agents.memory.scan import scan_arrays, scan_gradients

NORM_EPSILON = 1e-5  # torch's


class ArrayLRU:
    """It takes `LRU.weights()`, and is good until they change."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        arrays = [each.data.numpy() for each in parameters]
        w, bias, *self._first_norm, nu, theta, self._b, self._c_and_d, self._bias = arrays[:-2]
        self._embedding, self._last_norm, self._rate = (w.T.copy(), bias), arrays[-2:], np.exp(nu)
        self._decay = np.exp(1j * theta - self._rate)[None]
        self._gain = np.sqrt(-np.expm1(-2 * self._rate))
        self._drive = self._b * self._gain.repeat(2)[:, None]
        self._transposed = self._drive.T.copy(), self._c_and_d.T.copy()

    def step(self, x: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs, state = self.unroll(x[None], state)
        return outputs[0], state

    def unroll(self, xs: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (length, n, _), x = xs.shape, xs.reshape(-1, xs.shape[2])
        *first, before_gelu = _normalized(affine(x, *self._embedding), *self._first_norm)
        shares = _normal_cdf(before_gelu)
        embedded = before_gelu * shares
        drives = _product(embedded, self._transposed[0]).view(np.complex64).reshape(length, -1)
        decay, h0 = self._decay.repeat(n, axis=0).reshape(1, -1), np.ravel(state).view(np.complex64)
        h = scan_arrays(decay, drives, h0)
        both = np.concatenate([h.view(f32).reshape(len(x), -1), embedded], axis=1)
        *last, outputs = _normalized(_product(both, self._transposed[1]) + self._bias, *self._last_norm)
        outputs = np.tanh(outputs, out=outputs).reshape(length, n, -1)
        self._kept = x, first, before_gelu, shares, embedded, (decay, h0, h), both, last, outputs
        return outputs, h[-1].view(f32).reshape(state.shape).copy()

    def backward(self, d_outputs: np.ndarray) -> list[np.ndarray]:
        """Of the latest `unroll`: the gradients at the state, and then at each parameter."""
        x, first, before_gelu, shares, embedded, scanned, both, last, outputs = self._kept
        (length, n, size), rate = outputs.shape, self._rate
        d_squashed = (d_outputs * (1 - outputs * outputs)).reshape(-1, size)
        d_mixed, *d_last_norm = _normalized_backward(d_squashed, *last, self._last_norm[0])
        d_both = _product(d_mixed, self._c_and_d)
        d_h = d_both[:, : 2 * size].copy().reshape(length, -1)
        d_decay, d_drives, d_h0 = scan_gradients(*scanned, d_h.view(np.complex64))
        d_drives = d_drives.view(f32).reshape(len(x), -1)
        d_embedded = d_both[:, 2 * size :] + _product(d_drives, self._drive)
        slopes = shares + before_gelu * np.exp(-0.5 * before_gelu**2) * (2 * np.pi) ** -0.5
        d_linear, *d_first_norm = _normalized_backward(d_embedded * slopes, *first, self._first_norm[0])
        d_w, d_bias = affine_backward(x, d_linear)

        d_drive = _product(d_drives.T, embedded)
        d_gain = (d_drive * self._b).reshape(size, -1).sum(axis=1)
        d_log_decay = d_decay.reshape(n, size).sum(axis=0) * self._decay[0].conj()
        d_nu = rate * (d_gain * np.exp(-2 * rate) / self._gain - d_log_decay.real)
        return [
            d_h0.view(f32).reshape(n, 1, size, 2),
            *(d_w.T.copy(), d_bias, *d_first_norm),
            *(d_nu, d_log_decay.imag.copy(), d_drive * self._gain.repeat(2)[:, None]),
            *(_product(d_mixed.T, both), d_mixed.sum(axis=0), *d_last_norm),
        ]


def _product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    add_product(a, b, out := np.zeros((len(a), b.shape[1]), f32))
    return out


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
def _normalized(x: np.ndarray, gain: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, ...]:
    """Layer normalization: the standardized rows, what each was multiplied by, and the output."""
    standard, scales, out, size = np.empty_like(x), np.empty(len(x), f32), np.empty_like(x), x.shape[1]
    for i in range(len(x)):
        mean, variance = f32(0), f32(0)
        for j in range(size):
            mean += x[i, j] / f32(size)
        for j in range(size):
            variance += (x[i, j] - mean) ** 2 / f32(size)
        scale = scales[i] = f32(1) / np.sqrt(variance + f32(NORM_EPSILON))
        for j in range(size):
            standard[i, j] = (x[i, j] - mean) * scale
        for j in range(size):
            out[i, j] = standard[i, j] * gain[j] + bias[j]
    return standard, scales, out


@compiled
def _normalized_backward(
    d_out: np.ndarray, standard: np.ndarray, scales: np.ndarray, gain: np.ndarray
) -> tuple[np.ndarray, ...]:
    """The gradients at `_normalized`'s arguments."""
    d_x, d_gain, d_bias, size = np.empty_like(d_out), np.zeros_like(gain), np.zeros_like(gain), len(gain)
    for i in range(len(d_out)):
        mean, along = f32(0), f32(0)
        for j in range(size):
            mean += d_out[i, j] * gain[j] / f32(size)
            along += d_out[i, j] * gain[j] * standard[i, j] / f32(size)
        for j in range(size):
            d_x[i, j] = scales[i] * (d_out[i, j] * gain[j] - mean - standard[i, j] * along)
        for j in range(size):
            d_gain[j] += d_out[i, j] * standard[i, j]
            d_bias[j] += d_out[i, j]
    return d_x, d_gain, d_bias
