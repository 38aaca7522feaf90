"""Polyak averaging, which takes the optimizer's noise out of a greedy policy."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

SHARE, LONGEST = 0.05, 100  # the average spans this share of all updates so far, up to this many


class WeightAverage:
    """The module holds the average of its recent weights, and `leads` how far the latest are ahead of it.

    So whatever reads, saves or replaces the module's weights needs to know nothing of this. Its running
    statistics count as weights, since the others are fitted to them.
    """

    def __init__(self, module: nn.Module) -> None:
        statistics = (each for each in module.buffers() if each.is_floating_point())
        self.weights: list[Tensor] = [*module.parameters(), *statistics]
        self.restore(None)

    def restore(self, leads: list[Tensor] | None) -> None:
        """None: the latest weights are the module's."""
        self.leads = [torch.zeros_like(each) for each in self.weights]
        for own, stored in zip(self.leads, leads or (), strict=bool(leads)):
            own.copy_(stored)

    @contextmanager
    def latest_weights(self, n_updates: int) -> Iterator[None]:
        """Within it the module has the latest weights, to be trained. Afterward the average follows them."""
        pairs = [pair for pair in zip(self.weights, self.leads, strict=True) if not _is_frozen(pair[0])]
        averages = [weight.detach().clone() for weight, _ in pairs]
        for weight, lead in pairs:
            weight.data += lead
        yield
        rate = 1 / min(max(1, SHARE * n_updates), LONGEST)
        for (weight, lead), average in zip(pairs, averages, strict=True):
            lead.copy_((1 - rate) * (weight.data - average))
            weight.data -= lead


def _is_frozen(weight: Tensor) -> bool:
    return isinstance(weight, nn.Parameter) and not weight.requires_grad
