"""The minimal GRU (Feng et al., 2024)."""

import math

import torch
from torch import Tensor, nn

from agents.memory.base import Memory
from agents.memory.scan import linear_scan


class MinGRU(Memory):
    """An embedding, then layers of h ← (1 − z) ⊙ h + z ⊙ Ux with z = σ(Wx).

    The gates do not read h, so a sequence is one linear scan. They start with memory spans of up to
    `memory_init` steps. The state is [n, layers, H].
    """

    def __init__(self, input_size: int, hidden_size: int, n_layers: int = 1, memory_init: int = 10) -> None:
        super().__init__(input_size, hidden_size)
        self.embedding = nn.Sequential(
            nn.Linear(input_size, hidden_size), nn.LayerNorm(hidden_size), nn.GELU()
        )
        layers = [nn.Linear(hidden_size, 2 * hidden_size) for _ in range(n_layers)]
        if memory_init > 1:
            for layer in layers:
                nn.init.uniform_(layer.bias[:hidden_size], -math.log(memory_init), 0)
        self.layers = nn.ModuleList(layers)
        self.initial = nn.Parameter(torch.zeros(n_layers, hidden_size))

    def initial_state(self, n: int) -> Tensor:
        return self.initial.expand(n, -1, -1)

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, state = MinGRU.unroll(self, x[None], state)
        return outputs[0], state

    def unroll(self, xs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        xs, lasts = self.embedding(xs), []
        for layer, h in zip(self.layers, state.unbind(1), strict=True):
            gate, proposal = layer(xs).chunk(2, dim=-1)
            z = gate.sigmoid()
            xs = linear_scan(1 - z, z * proposal, h)
            lasts.append(xs[-1])
        return xs, torch.stack(lasts, dim=1)
