"""A policy that acts by a running average of its weights."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from agents.recurrent.policy import RecurrentPolicy


@contextmanager
def latest_weights(policy: RecurrentPolicy, leads: dict[str, Tensor], rate: float) -> Iterator[None]:
    """Inside, the policy has the weights that are trained. Afterwards their average has moved by `rate`.

    `leads` keeps how far they are ahead of it, so a change that is made to the policy holds for both.
    """
    weights = {name: each.detach() for name, each in policy.named_parameters() if each.requires_grad}
    weights |= policy.standardizer.named_buffers("standardizer")
    averages = {name: each.clone() for name, each in weights.items()}
    for name in weights.keys() & leads.keys():
        weights[name] += leads[name]
    try:
        yield
    finally:
        for name, latest in weights.items():
            average = torch.lerp(averages[name], latest, rate)
            leads[name] = latest - average
            latest.copy_(average)
