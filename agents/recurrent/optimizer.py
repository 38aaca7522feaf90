"""Gradient steps. Gradients are passed by hand, so that nothing depends on what is left in `.grad`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from agents.recurrent.policy import RecurrentPolicy
from agents.recurrent.settings import Schedule

LARGEST_EXTRACTOR_STEP = 0.001  # the steps that suit our small networks are too large for a CNN


def make_optimizer(policy: RecurrentPolicy, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
    """The policy's `optimizer_class` over `parameters`. Those of its extractors form a second group."""
    options: dict[str, Any] = dict(policy.optimizer_kwargs)
    if policy.optimizer_class is torch.optim.Adam:
        options = {"eps": 1e-5} | (options or {"fused": True})
    trained = [parameter for parameter in dict.fromkeys(parameters) if parameter.numel()]
    extracting = set(policy.extractors.parameters())
    groups = [
        {"params": [each for each in trained if (each in extracting) == extracts], "extracts": extracts}
        for extracts in (False, True)
    ]
    kind: Any = policy.optimizer_class
    return kind([group for group in groups if group["params"]], **{"lr": 0.001} | options)


def parameters_of(optimizer: torch.optim.Optimizer) -> list[nn.Parameter]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def gradients_of(loss: Tensor, parameters: Sequence[nn.Parameter]) -> list[Tensor | None]:
    """None for a parameter that is frozen, or that the loss does not depend on."""
    check_finite(loss.item())
    free = [parameter for parameter in parameters if parameter.requires_grad]
    if not (free and loss.requires_grad):
        return [None] * len(parameters)
    found = iter(torch.autograd.grad(loss, free, allow_unused=True))
    return [next(found) if parameter.requires_grad else None for parameter in parameters]


def set_learning_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = float(min(rate, LARGEST_EXTRACTOR_STEP) if group.get("extracts") else rate)


def descend(optimizer: torch.optim.Optimizer, gradients: Sequence[Tensor | None], max_norm: float) -> None:
    """One step along the gradients of the optimizer's parameters, clipped together."""
    found = [gradient for gradient in gradients if gradient is not None]
    if not found:
        return
    norm = torch.stack(torch._foreach_norm(found)).norm().item()
    check_finite(norm)
    if norm > max_norm:
        scaled = iter(torch._foreach_mul(found, max_norm / norm))
        gradients = [None if gradient is None else next(scaled) for gradient in gradients]
    for parameter, gradient in zip(parameters_of(optimizer), gradients, strict=True):
        parameter.grad = None if gradient is None else gradient.contiguous()
    optimizer.step()


def check_finite(value: float) -> None:
    if not math.isfinite(value):
        raise FloatingPointError(
            "a loss or its gradient is NaN or infinite; check the rewards, or lower the learning rates"
        )


def current(setting: float | Schedule, remaining: float) -> float:
    """A setting's value when `remaining` of the run is left. An SB3 schedule is followed as it is."""
    return float(setting(remaining) if callable(setting) else setting)
