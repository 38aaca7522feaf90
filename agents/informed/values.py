"""The value of a belief, and the advantage of each action there."""

from __future__ import annotations

from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn

from pomdp_gym.actions import ActionList

CLOCK_SIZE = 2


class QNetwork(nn.Module):
    """Two layers on the beliefs and the time, under a head for the value and one for the advantages.

    Only the differences between advantages mean anything. An action of several parts adds up a term for each
    part and each pair of parts, so that what is learned about one action carries over to its neighbors.
    """

    center: Tensor
    value_unit: Tensor
    advantage_unit: Tensor

    def __init__(
        self, actions: ActionList, n_beliefs: int, size: int, discount: float, limit: int | None
    ) -> None:
        super().__init__()
        self.clock, self.terms = torch.tensor(_clock(discount, limit)), torch.tensor(_terms(actions))
        n_terms, self.is_joint = int(self.terms.max()) + 1, self.terms.shape[1] > 1
        if self.is_joint:
            share = self.terms.shape[1] ** -0.5
            self.sums = torch.zeros(n_terms, len(self.terms)).scatter(0, self.terms.T, share)
        first = nn.Linear(n_beliefs + CLOCK_SIZE, size)
        self.layers = nn.Sequential(
            first, nn.ReLU(inplace=True), nn.Linear(size, size), nn.ReLU(inplace=True)
        )
        self.value_head, self.advantage_head = nn.Linear(size, 1), nn.Linear(size, n_terms)
        for parameter in (*self.value_head.parameters(), *self.advantage_head.parameters()):
            nn.init.zeros_(parameter)
        for name, value in {"center": 0.0, "value_unit": 1.0, "advantage_unit": 1.0}.items():
            self.register_buffer(name, torch.tensor(value))

    def forward(self, beliefs: Tensor, times: Tensor) -> Tensor:
        """What the heads read. Past the time limit, the time is as at the start."""
        return self.layers(torch.cat([beliefs, self._clock_at(times)], dim=1))

    def shares_left(self, times: Tensor) -> Tensor:
        """Of the discount's weight, what the time limit leaves at these times."""
        return 1 - self._clock_at(times)[:, 0]

    def _clock_at(self, times: Tensor) -> Tensor:
        return self.clock.index_select(0, torch.where(times < len(self.clock), times, 0))

    def preferences(self, beliefs: Tensor, times: Tensor) -> Tensor:
        """The advantages of all actions, [n, A]."""
        outputs = self.advantage_unit * self.advantage_head(self(beliefs, times))
        return outputs @ self.sums if self.is_joint else outputs

    def values(self, hidden: Tensor, times: Tensor) -> Tensor:
        """[n]. Values shrink toward the limit by far more than beliefs move them, so that is built in."""
        return self.center * self.shares_left(times) + self.value_unit * self.value_head(hidden)[:, 0]

    def advantages(self, hidden: Tensor, actions: Tensor) -> Tensor:
        """Of the actions at these positions, [n, K]."""
        outputs = self.advantage_unit * self.advantage_head(hidden)
        terms = self.terms[actions]
        return outputs.gather(1, terms.flatten(1)).view(terms.shape).sum(dim=2) / terms.shape[2] ** 0.5

    @torch.no_grad()
    def rescale(self, center: float, value_unit: float, advantage_unit: float) -> None:
        """Change the heads' units and keep their outputs at the start, as PopArt does."""
        self.value_head.bias.add_((self.center - center) / self.value_unit)
        for head, unit, new in (
            (self.value_head, self.value_unit, value_unit),
            (self.advantage_head, self.advantage_unit, advantage_unit),
        ):
            for parameter in head.parameters():
                parameter.mul_(unit / new)
            unit.fill_(new)
        self.center.fill_(center)


def _terms(actions: ActionList) -> np.ndarray:
    """The numbers of each action's terms, [A, terms of an action]."""
    places, size = actions.places, actions.mask_size
    names = np.column_stack([places, *((one + 1) * size + other for one, other in combinations(places.T, 2))])
    return np.unique(names, return_inverse=True)[1].reshape(names.shape)


def _clock(discount: float, limit: int | None) -> np.ndarray:
    """At each time, the share of the discount's weight that the limit cuts off, and 1 / the steps left."""
    left = np.arange(limit or 1, 0, -1)
    weights = np.cumsum(discount ** np.arange(len(left)))[::-1]
    return np.column_stack([1 - weights / weights[0], 1 / left - 1 / left[0]]).astype(np.float32)
