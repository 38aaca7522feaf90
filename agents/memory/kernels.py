"""Compiled loops for small networks on a CPU, where torch spends most of its time outside the arithmetic.

All arrays are float32 and contiguous. Gates lie in torch's order: input, forget, proposal and output for the
LSTM, and reset, update and proposal for the GRU. The forward loops take the recurrent weights transposed, and
the backward loops as torch has them. Tests hold each loop equal to torch.
"""

import numpy as np
from numpy import float32 as f32

from agents.memory.matmul import add_product
from pomdp_gym.compiling import IN_ORDER, njit, njit_across_files

compiled = njit_across_files(fastmath=IN_ORDER, error_model="numpy")
inlined = njit(fastmath=IN_ORDER, error_model="numpy", inline="always")
SPARSE = 0.25  # with fewer nonzero inputs than this share, skipping the zeros beats a matrix product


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
        for j in range(len(bias)):
            out[row, j] = bias[j]
    if not _is_sparse(x):
        add_product(x, w, out)
        return out
    for row in range(len(x)):
        for k in range(len(w)):
            factor = x[row, k]
            if factor != 0:
                for j in range(len(bias)):
                    out[row, j] += factor * w[k, j]
    return out


@compiled
def affine_backward(x: np.ndarray, d_out: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of `affine`'s w and bias."""
    d_w = np.zeros((x.shape[1], d_out.shape[1]), f32)
    if not _is_sparse(x):
        add_product(x.T, d_out, d_w)
        return d_w, _column_sums(d_out)
    for row in range(len(x)):
        for k in range(x.shape[1]):
            factor = x[row, k]
            if factor != 0:
                for j in range(d_out.shape[1]):
                    d_w[k, j] += factor * d_out[row, j]
    return d_w, _column_sums(d_out)


@compiled
def _is_sparse(x: np.ndarray) -> bool:
    return len(x) > 0 and np.count_nonzero(x[-1]) < SPARSE * x.shape[1]


@compiled
def _column_sums(x: np.ndarray) -> np.ndarray:
    sums = np.zeros(x.shape[1], f32)
    for row in range(len(x)):
        for j in range(len(sums)):
            sums[j] += x[row, j]
    return sums


@compiled
def layer_forward(
    x: np.ndarray, weights: tuple, states: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `states` [K, B + R, H] from its first B rows, along packed inputs x [R, D].

    `states` has h and then an LSTM's c, and step t has `sizes[t]` rows. It returns what `layer_backward`
    needs: the gates' values, and a GRU's share of them that came from its state.
    """
    w_input, w, b_input, b_hidden = weights
    is_lstm, h, c = len(states) == 2, states[0], states[-1]
    gates = affine(x, w_input, b_input + b_hidden if is_lstm else b_input)
    shares = gates if is_lstm else np.empty_like(gates)
    first, earlier, now = 0, 0, sizes[0]
    for n in sizes:
        rows, before, after = slice(first, first + n), slice(earlier, earlier + n), slice(now, now + n)
        if is_lstm:
            add_product(h[before], w, gates[rows])
            _lstm_cells(gates[rows], c[before], c[after], h[after])
        else:
            _gru_step(gates[rows], shares[rows], w, b_hidden, h[before], h[after])
        first, earlier, now = first + n, now, now + n
    return gates, shares


@compiled
def layer_backward(
    gates: np.ndarray,
    shares: np.ndarray,
    w: np.ndarray,
    states: np.ndarray,
    sizes: np.ndarray,
    d_states: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradients at the inputs' share of the gates, and at the recurrent weights and their bias.

    `d_states` comes with the gradients from outside, and leaves with the start's in its first B rows.
    """
    is_lstm, h, c, d_h, d_c = len(states) == 2, states[0], states[-1], d_states[0], d_states[-1]
    d_gates, read = np.empty_like(gates), np.empty((len(gates), h.shape[1]), f32)
    d_shares = d_gates if is_lstm else np.empty_like(gates)
    now = len(h)
    for t in range(len(sizes) - 1, -1, -1):
        n = sizes[t]
        now -= n
        first, earlier = now - sizes[0], now - sizes[max(0, t - 1)]
        rows, before, after = slice(first, first + n), slice(earlier, earlier + n), slice(now, now + n)
        if is_lstm:
            _lstm_back(gates[rows], c[before], c[after], d_h[after], d_c[after], d_gates[rows], d_c[before])
        else:
            _gru_back(
                gates[rows], shares[rows], h[before], d_h[after], d_gates[rows], d_shares[rows], d_h[before]
            )
        add_product(d_shares[rows], w, d_h[before])
        for row in range(n):
            for j in range(h.shape[1]):
                read[first + row, j] = h[earlier + row, j]
    d_w = np.zeros_like(w)
    add_product(d_shares.T, read, d_w)
    return d_gates, d_w, _column_sums(d_shares)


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
def _lstm_back(
    gates: np.ndarray,
    before: np.ndarray,
    cell: np.ndarray,
    d_output: np.ndarray,
    d_cell: np.ndarray,
    d_gates: np.ndarray,
    d_before: np.ndarray,
) -> None:
    """The gradient of `_lstm_cells`. It fills `d_gates`, and adds to `d_cell` and `d_before`."""
    size, one = np.uintp(cell.shape[1]), f32(1)
    f, p, o = size, size + size, size + size + size
    for row in range(len(gates)):
        for j in range(size):
            squashed, gate = _tanh(cell[row, j]), gates[row, o + j]
            d_gates[row, o + j] = d_output[row, j] * squashed * gate * (one - gate)
            d_cell[row, j] += d_output[row, j] * gate * (one - squashed * squashed)
        for j in range(size):
            d_gates[row, j] = d_cell[row, j] * gates[row, p + j] * gates[row, j] * (one - gates[row, j])
        for j in range(size):
            proposal = gates[row, p + j]
            d_gates[row, p + j] = d_cell[row, j] * gates[row, j] * (one - proposal * proposal)
        for j in range(size):
            gate = gates[row, f + j]
            d_gates[row, f + j] = d_cell[row, j] * before[row, j] * gate * (one - gate)
            d_before[row, j] += d_cell[row, j] * gate


@compiled
def _gru_step(
    gates: np.ndarray, shares: np.ndarray, w: np.ndarray, bias: np.ndarray, before: np.ndarray, h: np.ndarray
) -> None:
    """`gates` comes with the inputs' share, and leaves with their values. `shares` gets before @ w + bias."""
    size = np.uintp(len(w))
    z, p = size, size + size
    for row in range(len(gates)):
        for j in range(len(bias)):
            shares[row, j] = bias[j]
    add_product(before, w, shares)
    for row in range(len(gates)):
        for j in range(p):
            gates[row, j] = _sigmoid(gates[row, j] + shares[row, j])
        for j in range(size):
            h[row, j] = _tanh(gates[row, p + j] + gates[row, j] * shares[row, p + j])
        for j in range(size):
            gates[row, p + j] = h[row, j]
        for j in range(size):
            h[row, j] += gates[row, z + j] * (before[row, j] - h[row, j])


@compiled
def _gru_back(
    gates: np.ndarray,
    shares: np.ndarray,
    before: np.ndarray,
    d_h: np.ndarray,
    d_gates: np.ndarray,
    d_shares: np.ndarray,
    d_before: np.ndarray,
) -> None:
    """The gradient of `_gru_step`, but for its product. It adds to `d_before`, and fills the other two."""
    size, one = np.uintp(before.shape[1]), f32(1)
    z, p = size, size + size
    for row in range(len(gates)):
        for j in range(size):
            keep, proposal = gates[row, z + j], gates[row, p + j]
            d_gates[row, p + j] = d_h[row, j] * (one - keep) * (one - proposal * proposal)
            d_before[row, j] += d_h[row, j] * keep
        for j in range(size):
            keep = gates[row, z + j]
            d_gates[row, z + j] = d_h[row, j] * (before[row, j] - gates[row, p + j]) * keep * (one - keep)
        for j in range(size):
            d_shares[row, p + j] = d_gates[row, p + j] * gates[row, j]
        for j in range(size):
            d_gates[row, j] = d_shares[row, p + j] * shares[row, p + j] * (one - gates[row, j])
        for j in range(p):
            d_shares[row, j] = d_gates[row, j]


@compiled
def layer_step(x: np.ndarray, weights: tuple, memory: np.ndarray, layer: int, n_layers: int) -> np.ndarray:
    """Advance one layer of an LSTM's or a GRU's memory [B, rows, H] in place, and return its output."""
    n, rows, size = memory.shape
    states = np.empty((rows // n_layers, 2 * n, size), f32)
    for kind in range(len(states)):
        for row in range(n):
            for j in range(size):
                states[kind, row, j] = memory[row, kind * n_layers + layer, j]
    layer_forward(x, weights, states, np.array([n]))
    for kind in range(len(states)):
        for row in range(n):
            for j in range(size):
                memory[row, kind * n_layers + layer, j] = states[kind, n + row, j]
    return states[0, n:]
