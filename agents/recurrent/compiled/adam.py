"""A clipped step of torch's Adam, on the optimizer's own state."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from agents.recurrent.compiled.head import array
from pomdp_gym.compiling import njit

_OPTIONS = ("weight_decay", "amsgrad", "maximize", "capturable", "differentiable")


def is_plain_adam(optimizer: torch.optim.Optimizer, parameters: Iterable[Tensor]) -> bool:
    """False before the first step too, in which torch sets up the state."""
    hooked = optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks
    return (
        type(optimizer) is torch.optim.Adam
        and not (hooked or "step" in vars(optimizer))
        and len(optimizer.param_groups) == 1
        and not any(map(optimizer.param_groups[0].get, _OPTIONS))
        and all(p.is_cpu and p.is_contiguous() and optimizer.state.get(p) for p in parameters)
    )


def norm_of(gradients: Iterable[np.ndarray]) -> float:
    return math.sqrt(sum(_sum_of_squares(gradient.ravel()) for gradient in gradients))


def adam_step(
    optimizer: torch.optim.Optimizer, parameter: Tensor, gradient: np.ndarray, scale: float
) -> None:
    """Leaves the scaled gradient in `.grad`, as torch's clip does."""
    group, state = optimizer.param_groups[0], optimizer.state[parameter]
    moments = state["exp_avg"].numpy().ravel(), state["exp_avg_sq"].numpy().ravel()
    settings = float(group["lr"]), *group["betas"], group["eps"]
    scaled = _step(
        array(parameter).ravel(), gradient.ravel(), scale, *moments, state["step"].numpy(), *settings
    )
    parameter.grad = torch.from_numpy(scaled.reshape(gradient.shape))


@njit(cache=True, fastmath={"reassoc", "contract"})
def _sum_of_squares(values: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(values)):
        total += values[i] * values[i]
    return float(total)


@njit(cache=True, fastmath=True, error_model="numpy")
def _step(
    weights: np.ndarray,
    gradient: np.ndarray,
    scale: float,
    mean: np.ndarray,
    square: np.ndarray,
    count: np.ndarray,
    rate: float,
    beta1: float,
    beta2: float,
    eps: float,
) -> np.ndarray:
    count[()] += 1
    f32, scaled = np.float32, np.empty_like(gradient)
    size, gain = f32(rate / (1 - beta1 ** count[()])), f32(1 / math.sqrt(1 - beta2 ** count[()]))
    for i in range(len(weights)):
        g = scaled[i] = f32(scale) * gradient[i]
        m, v = mean[i] + f32(1 - beta1) * (g - mean[i]), f32(beta2) * square[i] + f32(1 - beta2) * g * g
        # Left to decay, the moments of an unused weight become denormal numbers, which are slow.
        mean[i], square[i] = m if abs(m) > f32(1e-30) else f32(0), v if v > f32(1e-30) else f32(0)
        weights[i] -= size * m / (np.sqrt(v) * gain + f32(eps))
    return scaled
