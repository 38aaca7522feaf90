"""The predictive losses, a value for each of M steps. Equation numbers are the poster's."""

import math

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
