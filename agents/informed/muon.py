"""Muon, an optimizer that needs fewer updates than Adam on these small networks."""

from __future__ import annotations

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
NARROWEST = 8  # a narrower matrix is left to Adam
NEWTON_SCHULZ = 3.4445, -4.775, 2.0315
ITERATIONS = 3


class Muon:
    """Moves each matrix along its momentum with the singular values evened out, and the rest by Adam.

    torch's own Muon computes in bfloat16, which most CPUs only emulate.
    """

    def __init__(self, network: nn.Module, matrix_rate: float, adam_rate: float) -> None:
        self.network, self.matrix_rate, self.adam_rate = network, matrix_rate, adam_rate
        matrices = (each for each in network.parameters() if each.ndim == 2 and min(each.shape) >= NARROWEST)
        self.momenta = {matrix: torch.zeros_like(matrix) for matrix in matrices}
        self.parameters = list(network.parameters())
        others = [each for each in self.parameters if each not in self.momenta]
        self.adam = torch.optim.Adam(others, betas=(MOMENTUM, 0.99), fused=True)

    def descend(self, loss: Tensor, share: float) -> None:
        """One step, at this `share` of the learning rates."""
        if not loss.isfinite():
            raise FloatingPointError(
                f"a loss is {loss.item()}; check the sizes of the rewards and the states"
            )
        gradients = torch.autograd.grad(loss, self.parameters)
        for parameter, found in zip(self.parameters, gradients, strict=True):
            parameter.grad = found.contiguous()
        nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True)
        self.adam.param_groups[0]["lr"] = share * self.adam_rate
        self.adam.step()
        with torch.no_grad():
            for matrix, momentum in self.momenta.items():
                gradient = matrix.grad
                assert gradient is not None
                direction = orthogonalized(gradient.lerp(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM))
                matrix.sub_(direction, alpha=share * self.matrix_rate * max(matrix.shape) ** 0.5)


def orthogonalized(matrix: Tensor) -> Tensor:
    """The matrix with the same singular vectors, and with all but its tiny singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
