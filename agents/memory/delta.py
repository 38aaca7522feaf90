"""A matrix memory with the gated delta rule (Schlag et al., 2021; Yang et al., 2024)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, normalize

from agents.memory.base import Memory

CHUNK = 32  # steps that are solved at once; a chunk costs the square of its length


class Delta(Memory):
    """An embedding, then layers in which each head keeps S ← αS + β(v − αSk)kᵀ, and reads Sq.

    The key k and the query q have unit length, so a write with β = 1 replaces what was stored under its key.
    The state is [n, layers, heads, size, size], where size is H / heads.
    """

    def __init__(self, input_size: int, hidden_size: int, n_layers: int = 1, n_heads: int = 4) -> None:
        super().__init__(input_size, hidden_size)
        if not 1 <= n_heads <= hidden_size:
            raise ValueError("n_heads should be 1 to the hidden size")
        head_size = hidden_size // n_heads
        self.embedding = nn.Sequential(
            nn.Linear(input_size, hidden_size), nn.LayerNorm(hidden_size), nn.GELU()
        )
        self.layers = nn.ModuleList(_Layer(hidden_size, n_heads, head_size) for _ in range(n_layers))
        self.output = nn.Sequential(nn.LayerNorm(hidden_size), nn.Tanh())
        self._state_shape = (n_layers, n_heads, head_size, head_size)

    def initial_state(self, n: int) -> Tensor:
        return next(self.parameters()).new_zeros(n, *self._state_shape)

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, state = Delta.unroll(self, x[None], state)
        return outputs[0], state

    def unroll(self, xs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        xs, lasts = self.embedding(xs), []
        for layer, matrix in zip(self.layers, state.unbind(1), strict=True):
            xs, last = layer(xs, matrix)
            lasts.append(last)
        return self.output(xs), torch.stack(lasts, dim=1)


class _Layer(nn.Module):
    def __init__(self, size: int, n_heads: int, head_size: int) -> None:
        super().__init__()
        self.n_heads, self.widths = n_heads, [head_size, head_size, head_size, 1, 1]
        self.project = nn.Linear(size, n_heads * sum(self.widths))
        # The heads start with memory spans from about 3 steps to about 150.
        self.keep_bias = nn.Parameter(torch.linspace(5, 1, n_heads)[:, None, None])
        self.merge = nn.Linear(n_heads * head_size, size)

    def forward(self, xs: Tensor, matrix: Tensor) -> tuple[Tensor, Tensor]:
        parts = self.project(xs).unflatten(-1, (self.n_heads, -1)).permute(1, 2, 0, 3)
        q, k, v, keep, write = parts.split(self.widths, dim=-1)
        log_alpha, beta = logsigmoid(keep + self.keep_bias), write.sigmoid()
        columns = normalize(q, dim=-1), normalize(k, dim=-1), v, log_alpha, beta
        reads = []
        for chunk in zip(*(column.split(CHUNK, dim=2) for column in columns), strict=True):
            read, matrix = delta_rule(matrix, *chunk)
            reads.append(read)
        return xs + self.merge(torch.cat(reads, dim=2).permute(2, 0, 1, 3).flatten(2)), matrix


def delta_rule(
    matrix: Tensor, q: Tensor, k: Tensor, v: Tensor, log_alpha: Tensor, beta: Tensor
) -> tuple[Tensor, Tensor]:
    """The reads [..., T, size] and the last matrix, from q, k, v [..., T, size] and log α, β [..., T, 1].

    Step t adds u[t] k[t]ᵀ, with u = β(v − αSk). Each u depends linearly on the earlier ones, so all of them
    are the solution of one triangular system.
    """
    if q.shape[-2] == 1:  # acting needs no system
        kept = log_alpha.exp() * matrix
        matrix = kept + (beta * (v - k @ kept.mT)).mT * k
        return q @ matrix.mT, matrix
    total = log_alpha.cumsum(-2)
    since_start = total.exp()
    between = (total - total.mT).tril().exp().tril()  # [t, i]: how much of step i's write is left at step t
    u = torch.linalg.solve_triangular(
        beta * between * (k @ k.mT),
        beta * (v - since_start * (k @ matrix.mT)),
        upper=False,
        unitriangular=True,
    )
    reads = since_start * (q @ matrix.mT) + (between * (q @ k.mT)) @ u
    return reads, since_start[..., -1:, :] * matrix + (between[..., -1:, :] * u.mT) @ k
