"""A Transformer that attends to a bounded window of recent steps."""

import torch
from torch import Tensor, nn

from agents.memory.base import Memory

MAX_WINDOW = 10_000
CHUNK = 64  # steps that attend at once, so that a long sequence costs in proportion to its length


class Transformer(Memory):
    """Each layer attends to the last `window` steps, the present one included.

    The heads share their keys and values (multi-query attention), which keeps the state small, and each head
    learns a bias for every distance. The state is [n, layers, window − 1, 2 × head size + 1]: the recent keys
    and values, and a 1 where the slot is in use.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        n_layers: int = 1,
        window: int = 32,
        n_heads: int = 4,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(input_size, hidden_size)
        if not (1 <= window <= MAX_WINDOW and 1 <= n_heads <= hidden_size):
            raise ValueError(f"the window should be 1 to {MAX_WINDOW:,}, and n_heads 1 to the hidden size")
        head_size = hidden_size // n_heads
        self.embedding = nn.Sequential(
            nn.Linear(input_size, hidden_size), nn.LayerNorm(hidden_size), nn.GELU()
        )
        self.layers = nn.ModuleList(
            _Layer(hidden_size, n_heads, head_size, window, dropout) for _ in range(n_layers)
        )
        self.output = nn.Sequential(nn.LayerNorm(hidden_size), nn.Tanh())
        self._state_shape = (n_layers, window - 1, 2 * head_size + 1)

    def initial_state(self, n: int) -> Tensor:
        return next(self.parameters()).new_zeros(n, *self._state_shape)

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, state = Transformer.unroll(self, x[None], state)
        return outputs[0], state

    def unroll(self, xs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        caches, outputs = list(state.unbind(1)), []
        for chunk in self.embedding(xs.transpose(0, 1)).split(CHUNK, dim=1):
            for index, layer in enumerate(self.layers):
                chunk, caches[index] = layer(chunk, caches[index])
            outputs.append(chunk)
        return self.output(torch.cat(outputs, dim=1)).transpose(0, 1), torch.stack(caches, dim=1)


class _Layer(nn.Module):
    def __init__(self, size: int, n_heads: int, head_size: int, window: int, dropout: float) -> None:
        super().__init__()
        self.head_size, self.window = head_size, window
        self.project = nn.Linear(size, (n_heads + 2) * head_size)
        # Queries and keys of a fixed length keep the attention from saturating under large steps.
        self.normalize = nn.LayerNorm(head_size, elementwise_affine=False)
        # The first head starts on the last few steps, and each later one looks four times as far.
        self.bias = nn.Parameter(-(4.0 ** -torch.arange(n_heads))[:, None] * torch.arange(window))
        self.merge = nn.Sequential(nn.Linear(n_heads * head_size, size), nn.Dropout(dropout))
        self.feedforward = nn.Sequential(
            nn.LayerNorm(size), nn.Linear(size, size), nn.GELU(), nn.Linear(size, size), nn.Dropout(dropout)
        )

    def forward(self, x: Tensor, cache: Tensor) -> tuple[Tensor, Tensor]:
        """From x [n, T, H] and the cache of the steps before it."""
        (n, length, _), size = x.shape, self.head_size
        parts = self.project(x).unflatten(-1, (-1, size))
        normalized = self.normalize(parts[:, :, :-1])
        new = torch.cat([normalized[:, :, -1], parts[:, :, -1], x.new_ones(n, length, 1)], dim=-1)
        slots = torch.cat([cache, new], dim=1)
        keys, values, used = slots.split([size, size, 1], dim=-1)

        time = torch.arange(slots.shape[1], device=x.device)
        distance = time[-length:, None] - time
        bias = self.bias[:, distance.clamp(0, self.window - 1)].transpose(0, 1)
        bias = bias.masked_fill(((distance < 0) | (distance >= self.window))[:, None], -torch.inf)
        scores = normalized[:, :, :-1].flatten(1, 2) * size**-0.5 @ keys.mT + bias.flatten(0, 1)
        attention = scores.masked_fill(used.mT == 0, -torch.inf).softmax(-1)
        x = x + self.merge((attention @ values).view(n, length, -1))
        return x + self.feedforward(x), slots[:, length:]
