"""Adam with its own clip, so that one loss never shrinks another's gradient."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn


class ClippedAdam(torch.optim.Adam):
    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        super().__init__(parameters, eps=1e-5, fused=True)

    def descend(self, loss: Tensor, learning_rate: float, max_norm: float) -> None:
        """One step. Gradient that another loss left on these parameters is part of it."""
        (group,) = self.param_groups
        loss.backward()
        gradients = [parameter.grad for parameter in group["params"] if parameter.grad is not None]
        norm = torch.cat([gradient.ravel() for gradient in gradients]).norm().item()
        if not math.isfinite(norm + loss.item()):
            raise FloatingPointError(
                "a loss or its gradient is NaN or infinite; check the rewards, or lower the learning rates"
            )
        if norm > max_norm:
            for gradient in gradients:
                gradient *= max_norm / norm
        group["lr"] = learning_rate
        self.step()
        for parameter in group["params"]:
            parameter.grad = None


def current(setting: float | Callable[[float], float], remaining: float, anneal: bool = False) -> float:
    """A setting's value when `remaining` of the run is left. An SB3 schedule is followed as it is."""
    if callable(setting):
        return float(setting(remaining))
    return setting * remaining if anneal else setting
