"""The memory over whole sequences, and its gradient."""

from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch

from agents.memory import kernels
from agents.memory.compiled import Recurrence, input_bias
from agents.memory.lru import LRU
from agents.memory.lru_arrays import ArrayLRU
from agents.memory.rnn import GatedRNN
from agents.recurrent.compiled.head import Gradients, array
from agents.recurrent.inputs import array_inputs
from agents.recurrent.network import PolicyNetwork
from agents.recurrent.sequences import Sequences


def can_unroll(policy: PolicyNetwork) -> bool:
    cell = policy.dynamics
    is_ours = isinstance(cell, GatedRNN) and cell.is_compiled() and cell.rnn.num_layers == 1
    return is_ours and policy.input_layout() is not None


def unrolled(policy: PolicyNetwork, sequences: Sequences) -> "Unrolled | LRUUnrolled | TorchUnrolled":
    """The fastest pass that suits the cell, for a policy with an `input_layout`."""
    if can_unroll(policy):
        return Unrolled(policy, sequences)
    if isinstance(policy.dynamics, LRU) and policy.dynamics.is_compiled():
        return LRUUnrolled(policy, sequences)
    return TorchUnrolled(policy, sequences)


def _inputs(policy: PolicyNetwork, sequences: Sequences, rows: np.ndarray) -> np.ndarray:
    """The memory's input for each of these rows, along a further axis."""
    layout: Any = policy.input_layout()
    flat = rows.ravel()
    x = array_inputs(layout, sequences.codes[flat], sequences.actions[flat], sequences.openings()[flat])
    return x.reshape(*rows.shape, -1)


class Unrolled:
    """A one-layer LSTM or GRU. `i_states` and `next_i_states` are those of `policy.batch(sequences)`."""

    def __init__(self, policy: PolicyNetwork, sequences: Sequences) -> None:
        cell: Any = policy.dynamics
        self._parameters, self._first = (*cell.rnn.all_weights[0], cell.initial), sequences.first
        w_input, w_hidden, b_input, b_hidden, initial = map(array, self._parameters)
        length, n = (rows := sequences.padded_rows()).shape
        # Episodes can differ a hundredfold in length, so the padding gets no inputs.
        self._real = np.flatnonzero(np.arange(length)[:, None] <= sequences.lengths)
        self._x, self._is_lstm = _inputs(policy, sequences, rows.take(self._real)), len(initial) == 2
        start = initial[:, None].repeat(n, axis=1)
        start[:, ~sequences.first] = sequences.memory.reshape(-1, *initial.shape).swapaxes(0, 1)
        gates = np.zeros((length * n, len(w_input)), np.float32)
        bias = input_bias(b_input, b_hidden, self._is_lstm)
        gates[self._real] = kernels.affine(self._x, w_input.T.copy(), bias)
        self._recurrence = Recurrence(gates.reshape(length, n, -1), start, w_hidden, b_hidden)
        sequence, time = sequences.steps()
        self._places = time * n + sequence
        self._outputs = self._recurrence.states[0, 1:].reshape(length * n, -1)
        self.i_states = self._outputs.take(self._places, axis=0)

    @cached_property
    def next_i_states(self) -> np.ndarray:
        return self._outputs.take(self._places + len(self._first), axis=0)

    def backward(
        self, d_i_states: np.ndarray, gradients: Gradients, d_next: np.ndarray | None = None
    ) -> None:
        """Enters the gradients of the cell's parameters."""
        states = self._recurrence.states
        d_flat = np.zeros_like(self._outputs)
        d_flat[self._places] = d_i_states
        if d_next is not None:
            d_flat[self._places + len(self._first)] += d_next
        d_gates, d_start, d_w_hidden, d_b_hidden = self._recurrence.backward(
            d_flat.reshape(states[0, 1:].shape), np.zeros_like(states[:, 0])
        )
        d_w_input, d_b_input = kernels.affine_backward(self._x, d_gates.reshape(len(d_flat), -1)[self._real])
        if self._is_lstm:
            d_b_hidden += d_b_input
        found = d_w_input.T.copy(), d_w_hidden, d_b_input, d_b_hidden, d_start[:, self._first].sum(1)
        gradients.update(zip(self._parameters, found, strict=True))


class ArrayLosses(Protocol):
    """Losses on the i-states of an `Unrolled`. `values` has a row a step, and a column a name."""

    NAMES: tuple[str, ...]
    values: np.ndarray

    def backward(
        self, weights: np.ndarray, found: Gradients, d_i_states: np.ndarray, d_next: np.ndarray
    ) -> None:
        """Adds the gradient of Σ `weights` × `values` at its own parameters, and at the two i-states."""


class LRUUnrolled:
    """A one-layer LRU."""

    def __init__(self, policy: PolicyNetwork, sequences: Sequences) -> None:
        cell: Any = policy.dynamics
        self._parameters, self._first = [cell.initial, *cell.weights()], sequences.first
        self._lru, self._places = ArrayLRU(self._parameters[1:]), sequences.steps()[::-1]
        start = array(cell.initial)[None].repeat(len(sequences.first), axis=0)
        start[~sequences.first] = sequences.memory.reshape(-1, *start.shape[1:])
        self._outputs, _ = self._lru.unroll(_inputs(policy, sequences, sequences.padded_rows()), start)
        self.i_states = self._outputs[self._places]

    def backward(self, d_i_states: np.ndarray, gradients: Gradients) -> None:
        d_outputs = np.zeros_like(self._outputs)
        d_outputs[self._places] = d_i_states
        d_start, *found = self._lru.backward(d_outputs)
        gradients.update(zip(self._parameters, [d_start[self._first].sum(0), *found], strict=True))


class TorchUnrolled:
    """Any cell. Only the cell runs in torch, so the heads and the losses can stay compiled."""

    def __init__(self, policy: PolicyNetwork, sequences: Sequences) -> None:
        self._parameters = [each for each in policy.dynamics.parameters() if each.requires_grad]
        self._outputs, self._places = policy.unroll(sequences)[0], sequences.steps()[::-1]
        self.i_states = array(self._outputs)[self._places]

    def backward(self, d_i_states: np.ndarray, gradients: Gradients) -> None:
        if not (self._parameters and self._outputs.requires_grad):
            return
        d_outputs = np.zeros(self._outputs.shape, np.float32)
        d_outputs[self._places] = d_i_states
        found = torch.autograd.grad(
            self._outputs, self._parameters, torch.from_numpy(d_outputs), allow_unused=True
        )
        for parameter, gradient in zip(self._parameters, found, strict=True):
            if gradient is not None:  # a head may share a layer with the cell
                gradients[parameter] = array(gradient) + gradients.get(parameter, 0)
