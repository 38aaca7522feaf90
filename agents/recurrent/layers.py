"""The small networks around the memory."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

LEAK = 0.01
LEAKY_RELU = partial(nn.LeakyReLU, LEAK)
IMPOSSIBLE = -1e9  # a logit with no probability; −inf would turn p log p into NaN


def head(
    inputs: int, hidden: Sequence[int], outputs: int, activation: Callable[[], nn.Module] = LEAKY_RELU
) -> nn.Sequential:
    sizes = [inputs, *hidden]
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers, nn.Linear(sizes[-1], outputs))


def masked(outputs: Tensor, masks: np.ndarray) -> Tensor:
    """Logits that give no probability to what the masks forbid."""
    if masks.all():
        return outputs
    return outputs.masked_fill(torch.as_tensor(~masks, device=outputs.device), IMPOSSIBLE)


def last_linear(net: nn.Module) -> nn.Linear | None:
    *_, last = net.modules()
    return last if isinstance(last, nn.Linear) else None


def scale_outputs(net: nn.Module, factor: float, rows: slice = slice(None)) -> None:
    """Multiply these outputs of a head, if its last layer is linear and is trained."""
    last = last_linear(net)
    for parameter in () if last is None else last.parameters():
        if parameter.requires_grad:
            parameter.data[rows] *= factor


def by_symbol(logits: Tensor, sizes: Sequence[int]) -> Tensor:
    """[N, symbols, most values] from [N, Σ sizes]. Shorter symbols are padded with impossible values."""
    if len(set(sizes)) == 1:
        return logits.unflatten(1, (len(sizes), sizes[0]))
    counts, values = torch.tensor(sizes, device=logits.device), torch.arange(max(sizes), device=logits.device)
    columns = torch.where(values < counts[:, None], (counts.cumsum(0) - counts)[:, None] + values, sum(sizes))
    padded = nn.functional.pad(logits, (0, 1), value=IMPOSSIBLE)
    return padded.index_select(1, columns.flatten()).unflatten(1, columns.shape)


def leading(x: Tensor, size: int) -> Tensor:
    """The first columns. A slice of all of them would cost a copy in the backward pass."""
    return x if x.shape[-1] == size else x[..., :size]


class Standardizer(nn.Module):
    """Rescales each of the i-state's first `size` units by its recent mean and spread, and drops the rest.

    Where the RL loss does not train the memory, a cue that decides the return may be only a faint trace.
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
        return (leading(i_states, len(self.mean)) - self.mean) * self.gain()

    def update(self, i_states: Tensor) -> None:
        i_states = leading(i_states, len(self.mean))
        self.mean.lerp_(i_states.mean(0), self.RATE)
        self.variance.lerp_((i_states - self.mean).square().mean(0), self.RATE)


class SymbolStandardizer(nn.Module):
    """Rescales the first `size` columns, which are one-hot, by how often each has been set so far.

    In a view of many symbols most never change, and they would drown the one that is a cue.
    """

    LEAST_VARIANCE = 0.01
    counts: Tensor
    total: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(size, dtype=torch.int64))
        self.register_buffer("total", torch.zeros((), dtype=torch.int64))

    def forward(self, encoded: Tensor) -> Tensor:
        share, size = self.counts / self.total.clamp(min=1), len(self.counts)
        variance = torch.where(self.total > 0, share * (1 - share) + self.LEAST_VARIANCE, 1.0)
        return torch.cat([(encoded[:, :size] - share) * variance.rsqrt(), encoded[:, size:]], dim=1)

    def update(self, columns: Tensor) -> None:
        """Count the columns [N, K] that were set in N observations."""
        self.counts += columns.flatten().bincount(minlength=len(self.counts))
        self.total += len(columns)


class Half(nn.Module):
    """The first or the second half of each row."""

    def __init__(self, index: int) -> None:
        super().__init__()
        self.index = index

    def forward(self, x: Tensor) -> Tensor:
        return x.chunk(2, dim=-1)[self.index]


def scale_gradient(x: Tensor, share: float) -> Tensor:
    """x itself, through which only this share of a gradient passes."""
    if share == 0:
        return x.detach()
    return x if share == 1 else x.detach().lerp(x, share)
