"""What each term of a shared head's score is worth, by regression on steps that it was not trained on."""

import torch
from torch import Tensor, nn

RATE = 0.005  # the share of the moments that each rollout replaces
RIDGE, SYMBOL_RIDGE = 0.01, 0.1  # as shares of a term's own variance, and of all the symbols'


class TermWeights(nn.Module):
    """The weights of the reward, of each symbol and of the correction.

    A *surprise* is what came, less what was forecast. The TD error's slope on it is what one more reward, or
    one more of a symbol, adds to the return. Every step shows that slope, and no error of the values biases
    it, so it is known long before the returns could rank the actions. The correction can fit the replay's
    noise, and so counts only as far as it foretells the TD errors of new random actions.
    """

    weights: Tensor
    prior: Tensor
    moments: Tensor  # of the surprises with each other, and in the last column with the TD errors

    def __init__(self, n_symbols: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.tensor([1.0, *[0.0] * n_symbols, 1.0]))
        self.register_buffer("prior", torch.eye(2 + n_symbols)[0], persistent=False)
        self.register_buffer("moments", torch.zeros(2 + n_symbols, 3 + n_symbols))

    def forward(self, terms: Tensor) -> Tensor:
        """[N] from [terms, N]. A loss sees the whole correction, or that would grow to undo its weight."""
        if self.training:
            return (self.weights[None, :-1] @ terms[:-1])[0] + terms[-1]
        return (self.weights[None] @ terms)[0]

    def update(self, surprises: Tensor, errors: Tensor) -> None:
        """From the surprises [terms, N] and the TD errors [N] of a new rollout."""
        surprises = surprises - surprises.mean(1, keepdim=True)
        self.moments.lerp_(surprises @ torch.cat([surprises, errors[None]]).T / len(errors), RATE)
        covariances, with_errors = self.moments[:, :-1], self.moments[:, -1]
        ridge = RIDGE * covariances.diag() + 1e-9
        ridge[1:-1] += SYMBOL_RIDGE * covariances.diag()[1:-1].sum()  # a symbol that never comes is worth 0
        self.weights.copy_(torch.linalg.solve(covariances + ridge.diag(), with_errors + ridge * self.prior))
        self.weights[-1].clamp_(0, 1)

    def forget(self) -> None:
        self.moments.zero_()
