"""The linear recurrent unit (Orvieto et al., 2023)."""

import math

import torch
from torch import Tensor, nn

from agents.memory.base import Memory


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
        self.layers = nn.ModuleList(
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
            xs, last = layer(xs, h)
            lasts.append(last)
        return xs, torch.stack(lasts, dim=1)


class _Layer(nn.Module):
    def __init__(self, size: int, min_radius: float, max_radius: float, max_phase: float) -> None:
        super().__init__()
        radius = torch.empty(size).uniform_(min_radius**2, max_radius**2).sqrt()
        self.nu = nn.Parameter(radius.log().neg().log())  # |λ| = exp(−exp ν) stays below 1
        self.theta = nn.Parameter(max_phase * torch.rand(size))
        self.b = nn.Linear(size, 2 * size, bias=False)
        self.c_and_d = nn.Linear(3 * size, size)
        self.output = nn.Sequential(nn.LayerNorm(size), nn.Tanh())

    def forward(self, xs: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        rate = self.nu.exp()
        decay, gain = torch.polar(torch.exp(-rate), self.theta), torch.sqrt(-torch.expm1(-2 * rate))
        h, states = torch.view_as_complex(before.contiguous()), []
        for drive in torch.view_as_complex(self.b(xs).unflatten(-1, (-1, 2)) * gain[:, None]):
            states.append(h := torch.addcmul(drive, decay, h))
        parts = torch.view_as_real(torch.stack(states))
        return self.output(self.c_and_d(torch.cat([parts.flatten(-2), xs], dim=-1))), parts[-1]
