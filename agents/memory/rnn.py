"""The LSTM and the GRU."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from agents.memory import kernels
from agents.memory.base import Memory
from agents.memory.compiled import PackedRNN, Packing
from agents.memory.overrides import is_plain, is_traced

MAX_COMPILED_SIZE = 128  # past this the weights outgrow the cache, and torch's own kernels win


class GatedRNN(Memory):
    """One of torch's recurrent networks, with a learned initial state.

    The state is [n, rows, H]: each layer's output and then, for an LSTM, each layer's cell. `strong_init`
    starts with large input weights, of spread `input_init`, and `memory_init` with memory spans of up to that
    many steps. `dropout` and `bias` are torch's.
    """

    network: ClassVar[Callable[..., nn.RNNBase]]
    rows_per_layer: ClassVar[int]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        n_layers: int = 1,
        strong_init: bool = True,
        memory_init: int = 10,
        dropout: float = 0.0,
        bias: bool = True,
        input_init: float = 0.5,
    ) -> None:
        super().__init__(input_size, hidden_size)
        self.rnn = type(self).network(input_size, hidden_size, n_layers, bias=bias, dropout=dropout)
        self.initial = nn.Parameter(torch.zeros(n_layers * self.rows_per_layer, hidden_size))
        weights: Any = self.rnn.all_weights
        with torch.no_grad():
            for layer, (w_input, _, *biases) in enumerate(weights):
                if strong_init:
                    w_input.mul_(3) if layer else w_input.normal_(0, input_init)
                if memory_init > 1 and biases:
                    # In both networks the second gate keeps the old state, for about exp(bias) steps.
                    biases[0][hidden_size : 2 * hidden_size].uniform_(0, math.log(memory_init))

    def initial_state(self, n: int) -> Tensor:
        return self.initial.expand(n, -1, -1)

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, state = GatedRNN.unroll(self, x[None], state)
        return outputs[0], state

    def unroll(self, xs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        if self._runs_compiled(xs):
            length, n = xs.shape[:2]
            layers = self._packed(xs.flatten(0, 1), Packing.of(np.full(n, length), np.arange(n), n), state)
            last = torch.stack([part[-n:] for kind in zip(*layers, strict=True) for part in kind], dim=1)
            return layers[-1][0].unflatten(0, (length, n)), last
        rows = state.transpose(0, 1).contiguous()
        if self.rows_per_layer == 2:
            outputs, both = self.rnn(xs, rows.chunk(2))
            last = torch.cat(both)
        else:
            outputs, last = self.rnn(xs, rows)
        return outputs, last.transpose(0, 1)

    def unroll_ragged(self, xs: Tensor, lengths: np.ndarray, state: Tensor) -> Tensor:
        if not self._runs_compiled(xs):
            return super().unroll_ragged(xs, lengths, state)
        return self._packed(xs, Packing.of(lengths, np.cumsum(lengths) - lengths, 1), state)[-1][0]

    def _packed(self, xs: Tensor, packing: Packing, state: Tensor) -> list[tuple[Tensor, ...]]:
        """Each layer's h, and an LSTM's c, after each row."""
        layers: list[tuple[Tensor, ...]] = []
        weights: Any = self.rnn.all_weights
        for index, own in enumerate(weights):
            start = state if len(weights) == 1 else state[:, index :: len(weights)]
            layers.append(PackedRNN.apply(packing, layers[-1][0] if layers else xs, start, *own))
        return layers

    def _runs_compiled(self, xs: Tensor) -> bool:
        return xs.is_cpu and not is_traced() and self.is_compiled()

    def is_compiled(self) -> bool:
        """Whether the compiled loops do all that this cell does. They never stand in for a subclass."""
        rnn = self.rnn
        return (
            is_plain(self, LSTM, GRU)
            and is_plain(rnn, nn.LSTM, nn.GRU)
            and (rnn.bias and not rnn.dropout)
            and rnn.hidden_size <= MAX_COMPILED_SIZE
        )

    def layer_arrays(self) -> list[tuple[np.ndarray, ...]]:
        """Copies of each layer's weights and biases, as the compiled steps take them."""
        weights: Any = self.rnn.all_weights
        return [tuple(each.numpy(force=True).T.copy() for each in layer) for layer in weights]

    def array_step(self, layers: list, x: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`step` on numpy arrays, with the weights from `layer_arrays()`. It needs `is_compiled()`."""
        state = state.copy()
        for index, layer in enumerate(layers):
            x = kernels.layer_step(x, layer, state, index, len(layers))
        return x, state


class LSTM(GatedRNN):
    """Long short-term memory."""

    network, rows_per_layer = nn.LSTM, 2


class GRU(GatedRNN):
    """The gated recurrent unit."""

    network, rows_per_layer = nn.GRU, 1
