"""The predictive losses, a value for each of M steps. Equation numbers are the poster's."""

import math

import torch
from torch import Tensor


def cross_entropy(log_probabilities: Tensor, target: Tensor) -> Tensor:
    """−Σ_o target_o log x_o, from arrays [M, O]. With α − 1 as target, its gradient is eq. 8."""
    return -(target * log_probabilities).sum(-1)


def dirichlet_loss(log_probabilities: Tensor, counts: Tensor, sizes: list[int]) -> Tensor:
    """Eq. 7, −log Dirichlet(x; α) with α = counts + 1, summed over symbols that take `sizes` columns."""
    alphas = (counts + 1).split(sizes, dim=-1)
    log_beta = sum(alpha.lgamma().sum(-1) - alpha.sum(-1).lgamma() for alpha in alphas)
    return log_beta + cross_entropy(log_probabilities, counts)


def gaussian_loss(mean: Tensor, deviation: Tensor, target: Tensor) -> Tensor:
    """−log N(target; mean, deviation²), summed over the last axis."""
    return (0.5 * ((target - mean) / deviation) ** 2 + deviation.log() + 0.5 * math.log(2 * math.pi)).sum(-1)


def squared_error(prediction: Tensor, target: Tensor) -> Tensor:
    """Eq. 13, (x − μ)², where the target is the reference's mean or a single reward."""
    return (prediction - target) ** 2


def normal_gamma_loss(prediction: Tensor, count: Tensor, mean: Tensor, squares: Tensor) -> Tensor:
    """−log posterior density of the expected reward at `prediction`, less its value at the mode.

    The prior is flat in the mean, and Gamma(1, 1) in the precision. After n rewards, with `squares` the
    sum of their squared deviations, the posterior is Student's t with n + 1 degrees of freedom, centered on
    `mean`, with squared scale (2 + squares) / (n (n + 1)).
    """
    return (1 + count / 2) * torch.log1p(count * (prediction - mean) ** 2 / (2 + squares))
