"""The i-dynamics φ, and the shape that all heads share."""

import torch
from torch import Tensor, nn

from agents.recurrent.lstm import fits_kernels, run_lstm

LEAK = 0.01


def head(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.LeakyReLU(LEAK), nn.Linear(hidden, outputs))


class Standardizer(nn.Module):
    """Rescales each unit of the i-state by its recent mean and spread.

    Prediction may leave a cue that decides the return as a faint trace, which the critic would overlook.
    """

    RATE, LEAST_VARIANCE = 0.1, 0.01
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.full((size,), 1 - self.LEAST_VARIANCE))

    def gain(self) -> Tensor:
        return (self.variance + self.LEAST_VARIANCE).rsqrt()

    def forward(self, i_states: Tensor) -> Tensor:
        return (i_states - self.mean) * self.gain()

    def update(self, i_states: Tensor) -> None:
        self.mean.lerp_(i_states.mean(0), self.RATE)
        self.variance.lerp_((i_states - self.mean).square().mean(0), self.RATE)


class Dynamics(nn.Module):
    """φ as an LSTM or a GRU, with a learned initial memory.

    A *memory* is [B, rows, H]: each layer's output, then, for an LSTM, each layer's cell.
    The *i-state* is the last layer's output.
    """

    def __init__(self, inputs: int, cell: str, size: int, layers: int, strong_init: bool, span: int) -> None:
        super().__init__()
        self.size = size
        self.rnn = (nn.LSTM if cell == "lstm" else nn.GRU)(inputs, size, layers)
        self.initial = nn.Parameter(torch.zeros(layers * (2 if cell == "lstm" else 1), size))
        with torch.no_grad():
            for layer in range(layers):
                weight, bias = (getattr(self.rnn, f"{kind}_ih_l{layer}") for kind in ("weight", "bias"))
                if strong_init:
                    weight.mul_(3) if layer else weight.normal_(0, 0.5)
                if span > 1:
                    # Chrono initialization (Tallec and Ollivier, 2018). In both cells the second gate keeps.
                    bias[size : 2 * size] = torch.empty(size).uniform_(0, torch.tensor(span).log().item())

    def forward(self, inputs: Tensor, memory: Tensor, fresh: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """I-states [T, B, H] and the last memory, from inputs [T, B, D]. `fresh` rows begin an episode."""
        if fresh is not None:
            memory = torch.where(fresh[:, None, None], self.initial, memory)
        rows = memory.transpose(0, 1).contiguous()
        if inputs.is_cpu and fits_kernels(self.rnn):
            i_states, last = run_lstm(self.rnn, inputs, rows)
        elif isinstance(self.rnn, nn.LSTM):
            i_states, both = self.rnn(inputs, rows.chunk(2))
            last = torch.cat(both)
        else:
            i_states, last = self.rnn(inputs, rows)
        return i_states, last.transpose(0, 1)


class NoDynamics(nn.Module):
    """No memory: the i-state is the observation, for beliefs and windows."""

    initial: Tensor

    def __init__(self, size: int, gain: float) -> None:
        super().__init__()
        self.size, self.gain = size, gain
        self.register_buffer("initial", torch.zeros(0, 0))

    def forward(self, inputs: Tensor, memory: Tensor, fresh: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return self.gain * inputs[..., : self.size], memory
