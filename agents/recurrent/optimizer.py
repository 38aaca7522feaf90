"""Adam with its own clip, so that one loss never shrinks another's gradient."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn


class ClippedAdam(torch.optim.Adam):
    """Works on all its parameters as one vector, since on small networks the cost is per tensor."""

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self._trained: list[Tensor] = [parameter for parameter in parameters if parameter.numel()]
        self._move = torch.zeros_like(nn.utils.parameters_to_vector(self._trained))
        parts = self._move.split([parameter.numel() for parameter in self._trained])
        self._moves = [part.view_as(parameter) for part, parameter in zip(parts, self._trained, strict=True)]
        super().__init__([self._move], eps=1e-5, fused=True)

    def descend(self, loss: Tensor, learning_rate: float, max_norm: float) -> None:
        """One step. Gradient that another loss left on these parameters is part of it."""
        loss.backward()
        gradients = (torch.zeros_like(each) if each.grad is None else each.grad for each in self._trained)
        gradient = torch.cat([each.ravel() for each in gradients])
        norm = gradient.norm().item()
        if not math.isfinite(norm + loss.item()):
            raise FloatingPointError(
                "a loss or its gradient is NaN or infinite; check the rewards, or lower the learning rates"
            )
        self._move.zero_().grad = gradient * (max_norm / norm) if norm > max_norm else gradient
        self.param_groups[0]["lr"] = learning_rate
        self.step()
        with torch.no_grad():
            torch._foreach_add_(self._trained, self._moves)
        for parameter in self._trained:
            parameter.grad = None


def current(setting: float | Callable[[float], float], remaining: float, anneal: bool = False) -> float:
    """A setting's value when `remaining` of the run is left. An SB3 schedule is followed as it is."""
    if callable(setting):
        return float(setting(remaining))
    return setting * remaining if anneal else setting
