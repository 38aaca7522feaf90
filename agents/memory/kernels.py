"""Compiled loops for small networks on a CPU, where torch spends most of its time outside the arithmetic.

All arrays are float32 and contiguous. Gates lie in torch's order: input, forget, proposal and output for the
LSTM, and reset, update and proposal for the GRU. The forward loops take the recurrent weights transposed, and
the backward loops as torch has them. Tests hold each loop equal to torch.
"""

import numpy as np
from numpy import float32 as f32

from agents.memory.matmul import add_product
from pomdp_gym.compiling import njit, njit_across_files

compiled = njit_across_files(fastmath=True, error_model="numpy")
inlined = njit(fastmath=True, error_model="numpy", inline="always")
TILE = 16  # rows whose gates fit the first-level cache together


@inlined
def _tanh(x: f32) -> f32:
    """Lambert's continued fraction to nine terms. Within 1e-5, and unlike libm's it vectorizes."""
    x = min(max(x, f32(-6.29)), f32(6.29))
    s = x * x
    above = f32(34459425) + s * (f32(4729725) + s * (f32(135135) + s * (f32(990) + s)))
    below = f32(34459425) + s * (f32(16216200) + s * (f32(945945) + s * (f32(13860) + s * f32(45))))
    return x * above / below


@inlined
def _sigmoid(x: f32) -> f32:
    return f32(0.5) + f32(0.5) * _tanh(f32(0.5) * x)


@compiled
def affine(x: np.ndarray, w: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """x @ w + bias, passing over the zeros of x, which one-hot inputs mostly are."""
    out = np.empty((len(x), len(bias)), f32)
    for row in range(len(x)):
        total = out[row]
        for j in range(len(total)):
            total[j] = bias[j]
        for k in range(len(w)):
            factor, weights = x[row, k], w[k]
            if factor != 0:
                for j in range(len(total)):
                    total[j] += factor * weights[j]
    return out


@compiled
def affine_backward(x: np.ndarray, d_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of `affine`'s w and bias."""
    width = d_out.shape[1]
    d_w, d_bias = np.zeros((x.shape[1], width), f32), np.zeros(width, f32)
    for row in range(len(x)):
        for j in range(width):
            d_bias[j] += d_out[row, j]
        for k in range(x.shape[1]):
            factor = x[row, k]
            if factor != 0:
                for j in range(width):
                    d_w[k, j] += factor * d_out[row, j]
    return d_w, d_bias


@compiled
def lstm_forward(gates: np.ndarray, w: np.ndarray, h: np.ndarray, c: np.ndarray) -> None:
    """Fill h and c, [T + 1, B, H], from their first rows, with recurrent weights w [H, 4H].

    `gates` [T, B, 4H] comes with the inputs' share and the biases, and leaves with the gates' values.
    """
    for first in range(0, gates.shape[1], TILE):
        last = min(first + TILE, gates.shape[1])
        for t in range(len(gates)):
            add_product(h[t, first:last], w, gates[t, first:last])
            _lstm_cells(gates[t, first:last], c[t, first:last], c[t + 1, first:last], h[t + 1, first:last])


@compiled
def _lstm_cells(gates: np.ndarray, before: np.ndarray, cell: np.ndarray, output: np.ndarray) -> None:
    """All of a step but its matrix products."""
    size = np.uintp(cell.shape[1])
    f, p, o = size, size + size, size + size + size
    for row in range(len(gates)):
        for j in range(p):
            gates[row, j] = _sigmoid(gates[row, j])
        for j in range(size):
            gates[row, p + j] = _tanh(gates[row, p + j])
        for j in range(size):
            gates[row, o + j] = _sigmoid(gates[row, o + j])
        for j in range(size):
            cell[row, j] = gates[row, f + j] * before[row, j] + gates[row, j] * gates[row, p + j]
        for j in range(size):
            output[row, j] = gates[row, o + j] * _tanh(cell[row, j])


@compiled
def lstm_branches(
    x: np.ndarray,
    w_input: np.ndarray,
    w: np.ndarray,
    b_input: np.ndarray,
    b_hidden: np.ndarray,
    memory: np.ndarray,
) -> np.ndarray:
    """The outputs [B × K, H] of one layer, for K inputs in a row from each state of a memory [B, 2, H]."""
    count, size = len(x) // len(memory), len(w)
    shares, outputs = np.zeros((len(memory), 4 * size), f32), np.empty((len(x), size), f32)
    add_product(memory[:, 0], w, shares)
    before, cell, bias = np.empty((count, size), f32), np.empty((count, size), f32), b_input + b_hidden
    for state in range(len(memory)):
        for j in range(4 * size):
            shares[state, j] += bias[j]
        for row in range(count):
            for j in range(size):
                before[row, j] = memory[state, 1, j]
        first, last = state * count, (state + 1) * count
        _lstm_cells(affine(x[first:last], w_input, shares[state]), before, cell, outputs[first:last])
    return outputs


@compiled
def lstm_backward(
    gates: np.ndarray, w: np.ndarray, c: np.ndarray, d_outputs: np.ndarray, d_h: np.ndarray, d_c: np.ndarray
) -> np.ndarray:
    """The gradient at the gates' inputs. d_h and d_c, [B, H], go from the last step's to the first's."""
    size, one, d_gates = w.shape[1], f32(1), np.empty_like(gates)
    for t in range(len(gates) - 1, -1, -1):
        for row in range(gates.shape[1]):
            g, d = gates[t, row], d_gates[t, row]
            i, f, p, o = g[:size], g[size : 2 * size], g[2 * size : 3 * size], g[3 * size :]
            d_i, d_f, d_p, d_o = d[:size], d[size : 2 * size], d[2 * size : 3 * size], d[3 * size :]
            before, cell = c[t, row], c[t + 1, row]
            above, later, d_cell = d_outputs[t, row], d_h[row], d_c[row]
            for j in range(size):
                squashed, d_output = _tanh(cell[j]), above[j] + later[j]
                d_o[j] = d_output * squashed * o[j] * (one - o[j])
                d_cell[j] += d_output * o[j] * (one - squashed * squashed)
            for j in range(size):
                d_i[j] = d_cell[j] * p[j] * i[j] * (one - i[j])
                d_p[j] = d_cell[j] * i[j] * (one - p[j] * p[j])
            for j in range(size):
                d_f[j] = d_cell[j] * before[j] * f[j] * (one - f[j])
                d_cell[j] *= f[j]
                later[j] = 0
        add_product(d_gates[t], w, d_h)
    return d_gates


@compiled
def gru_forward(gates: np.ndarray, w: np.ndarray, bias: np.ndarray, h: np.ndarray) -> np.ndarray:
    """Fill h, [T + 1, B, H], from its first row, and return the state's share of the gates, h w + bias.

    `gates` [T, B, 3H] comes with the inputs' share, and leaves with the gates' values.
    """
    size, shares = len(w), np.empty_like(gates)
    for t in range(len(gates)):
        for row in range(gates.shape[1]):
            share = shares[t, row]
            for j in range(3 * size):
                share[j] = bias[j]
        add_product(h[t], w, shares[t])
        for row in range(gates.shape[1]):
            g, share, before, output = gates[t, row], shares[t, row], h[t, row], h[t + 1, row]
            for j in range(2 * size):
                g[j] = _sigmoid(g[j] + share[j])
            r, z, p, recalled = g[:size], g[size : 2 * size], g[2 * size :], share[2 * size :]
            for j in range(size):
                p[j] = _tanh(p[j] + r[j] * recalled[j])
            for j in range(size):
                output[j] = p[j] + z[j] * (before[j] - p[j])
    return shares


@compiled
def gru_backward(
    gates: np.ndarray,
    shares: np.ndarray,
    w: np.ndarray,
    h: np.ndarray,
    d_outputs: np.ndarray,
    d_h: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients at the inputs' and the state's shares of the gates. d_h moves as in `lstm_backward`."""
    size, one, d_gates, d_shares = w.shape[1], f32(1), np.empty_like(gates), np.empty_like(gates)
    d_kept = np.zeros_like(d_h)
    for t in range(len(gates) - 1, -1, -1):
        for row in range(gates.shape[1]):
            g, d, d_share = gates[t, row], d_gates[t, row], d_shares[t, row]
            r, z, p, recalled = g[:size], g[size : 2 * size], g[2 * size :], shares[t, row, 2 * size :]
            d_r, d_z, d_p, d_recalled = d[:size], d[size : 2 * size], d[2 * size :], d_share[2 * size :]
            before, above, later, d_output = h[t, row], d_outputs[t, row], d_h[row], d_kept[row]
            for j in range(size):
                d_output[j] += above[j] + later[j]
                later[j] = 0
            for j in range(size):
                d_p[j] = d_output[j] * (one - z[j]) * (one - p[j] * p[j])
            for j in range(size):
                d_z[j] = d_output[j] * (before[j] - p[j]) * z[j] * (one - z[j])
            for j in range(size):
                d_r[j] = d_p[j] * recalled[j] * r[j] * (one - r[j])
            for j in range(size):
                d_recalled[j] = d_p[j] * r[j]
                d_output[j] *= z[j]
            for j in range(2 * size):
                d_share[j] = d[j]
        add_product(d_shares[t], w, d_h)
    d_h += d_kept
    return d_gates, d_shares


@compiled
def layer_step(x: np.ndarray, weights: tuple, memory: np.ndarray, layer: int, n_layers: int) -> np.ndarray:
    """Advance one layer of an LSTM's or a GRU's memory [B, rows, H] in place, and return its output."""
    w_input, w, b_input, b_hidden = weights
    n, rows, size = memory.shape
    states = np.empty((rows // n_layers, 2, n, size), f32)  # h and an LSTM's c, before and after
    for kind in range(len(states)):
        for row in range(n):
            for j in range(size):
                states[kind, 0, row, j] = memory[row, kind * n_layers + layer, j]
    if len(states) == 2:
        lstm_forward(affine(x, w_input, b_input + b_hidden).reshape(1, n, 4 * size), w, states[0], states[1])
    else:
        gru_forward(affine(x, w_input, b_input).reshape(1, n, 3 * size), w, b_hidden, states[0])
    for kind in range(len(states)):
        for row in range(n):
            for j in range(size):
                memory[row, kind * n_layers + layer, j] = states[kind, 1, row, j]
    return states[0, 1]
