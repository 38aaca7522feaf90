"""The linear recurrent unit (Orvieto et al., 2023)."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.memory.base import Memory, with_padding
from agents.memory.overrides import is_plain
from agents.memory.rnn import MAX_COMPILED_SIZE
from agents.memory.scan import linear_scan


class LRU(Memory):
    """An embedding, then layers of h ← λ ⊙ h + √(1 − |λ|²) ⊙ Bx with a nonlinear layer on Re(Ch) + Dx.

    The complex λ start on a ring with radii from `min_radius` to `max_radius`, at phases up to `max_phase`.
    The state is [n, layers, H, 2], the real and imaginary parts of h.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        n_layers: int = 1,
        min_radius: float = 0.3,
        max_radius: float = 0.99,
        max_phase: float = math.pi / 4,
    ) -> None:
        super().__init__(input_size, hidden_size)
        if not (0 < min_radius <= max_radius < 1 and max_phase > 0):
            raise ValueError("the LRU needs 0 < min_radius ≤ max_radius < 1, and max_phase above 0")
        self.embedding = nn.Sequential(
            nn.Linear(input_size, hidden_size), nn.LayerNorm(hidden_size), nn.GELU()
        )
        self.layers: Any = nn.ModuleList(
            _Layer(hidden_size, min_radius, max_radius, max_phase) for _ in range(n_layers)
        )
        self.initial = nn.Parameter(torch.zeros(n_layers, hidden_size, 2))

    def initial_state(self, n: int) -> Tensor:
        return self.initial.expand(n, -1, -1, -1)

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, state = LRU.unroll(self, x[None], state)
        return outputs[0], state

    def unroll(self, xs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        xs, lasts = self.embedding(xs), []
        for layer, h in zip(self.layers, state.unbind(1), strict=True):
            states = layer.scan(h, layer.b(xs))
            xs = layer(states, xs)
            lasts.append(states[-1])
        return xs, torch.stack(lasts, dim=1)

    def unroll_ragged(self, xs: Tensor, lengths: np.ndarray, state: Tensor) -> Tensor:
        """Only the scan needs padding."""
        xs = self.embedding(xs)
        for layer, h in zip(self.layers, state.unbind(1), strict=True):
            xs = layer(with_padding(partial(layer.scan, h), layer.b(xs), lengths), xs)
        return xs

    def is_compiled(self) -> bool:
        """Whether `lru_step` does all that this cell does. It never stands in for a changed part."""
        parts = list(self.modules())
        is_usual = len(parts) == len(_PARTS) and all(map(is_plain, parts, _PARTS))
        return is_usual and self.hidden_size <= MAX_COMPILED_SIZE

    def weights(self) -> list[Tensor]:
        """The parameters of a cell that `is_compiled()`, but for the initial state."""
        parts: Any = self.embedding, self.layers
        (linear, first_norm, _), (layer,) = parts
        embedding = linear.weight, linear.bias, first_norm.weight, first_norm.bias
        mixing, last_norm = layer.c_and_d, layer.output[0]
        output = mixing.weight, mixing.bias, last_norm.weight, last_norm.bias
        return [*embedding, layer.nu, layer.theta, layer.b.weight, *output]


class _Layer(nn.Module):
    def __init__(self, size: int, min_radius: float, max_radius: float, max_phase: float) -> None:
        super().__init__()
        radius = torch.empty(size).uniform_(min_radius**2, max_radius**2).sqrt()
        self.nu = nn.Parameter(radius.log().neg().log())  # |λ| = exp(−exp ν) stays below 1
        self.theta = nn.Parameter(max_phase * torch.rand(size))
        self.b = nn.Linear(size, 2 * size, bias=False)
        self.c_and_d = nn.Linear(3 * size, size)
        self.output = nn.Sequential(nn.LayerNorm(size), nn.Tanh())

    def scan(self, before: Tensor, drives: Tensor) -> Tensor:
        """Each h, [T, n, H, 2], from the one before and from Bx, [T, n, 2H]."""
        rate = self.nu.exp()
        decay, gain = torch.polar(torch.exp(-rate), self.theta), torch.sqrt(-torch.expm1(-2 * rate))
        drives = torch.view_as_complex((drives * gain.repeat_interleave(2)).unflatten(-1, (-1, 2)))
        return torch.view_as_real(linear_scan(decay, drives, torch.view_as_complex(before.contiguous())))

    def forward(self, states: Tensor, xs: Tensor) -> Tensor:
        return self.output(self.c_and_d(torch.cat([states.flatten(-2), xs], dim=-1)))


_PARTS: tuple[type, ...] = (LRU, nn.Sequential, nn.Linear, nn.LayerNorm, nn.GELU, nn.ModuleList)
_PARTS += (_Layer, nn.Linear, nn.Linear, nn.Sequential, nn.LayerNorm, nn.Tanh)
