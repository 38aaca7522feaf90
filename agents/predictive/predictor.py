"""The o-model and the r-model."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agents.recurrent.encoding import Encoder
from agents.recurrent.networks import head

MIN_DEVIATION = 0.01  # of a standardized real; else one that is certain would swamp every other loss


class Prediction(NamedTuple):
    """What follows an i-state and an action. Symbols are categorical, and reals Gaussian."""

    log_probabilities: Tensor  # [..., sum of the symbols' sizes]
    mean: Tensor  # [..., reals], standardized
    deviation: Tensor  # [reals]
    reward: Tensor  # [...], in the policy's reward unit
    ending_logit: Tensor  # [...]

    def entropy(self) -> Tensor:
        """How uncertain the observation's symbols are, in nats."""
        return -(self.log_probabilities.exp() * self.log_probabilities).sum(-1)


class Predictor(nn.Module):
    """Each head has outputs for every action, so that one pass serves a lookahead."""

    def __init__(self, size: int, n_actions: int, encoder: Encoder) -> None:
        super().__init__()
        self.n_actions, self.parts = n_actions, [*encoder.symbol_sizes, encoder.n_reals]
        self.o_model = head(size, size, n_actions * encoder.size)
        self.r_model = head(size, size, n_actions * 2)
        self.log_deviation = nn.Parameter(torch.zeros(encoder.n_reals))

    def forward(self, i_states: Tensor, actions: Tensor | None = None) -> Prediction:
        """Predictions [M] for i-states [M, H] and their actions; without actions, [M × A] for all."""
        rows = len(i_states) * self.n_actions
        seen, paid = self.o_model(i_states).view(rows, -1), self.r_model(i_states).view(rows, 2)
        if actions is not None:
            taken = torch.arange(0, rows, self.n_actions, device=actions.device) + actions
            seen, paid = seen.index_select(0, taken), paid.index_select(0, taken)
        *logits, mean = seen.split(self.parts, dim=-1)
        log_probabilities = torch.cat([part.log_softmax(-1) for part in logits] or [mean[:, :0]], dim=-1)
        return Prediction(log_probabilities, mean, self.log_deviation.exp() + MIN_DEVIATION, *paid.unbind(-1))

    def imagine(self, prediction: Prediction, rng: np.random.Generator) -> np.ndarray:
        """Draw observations, as network inputs [M, encoder.size]."""
        probabilities, mean, deviation = (
            x.cpu().numpy()
            for x in (prediction.log_probabilities.exp(), prediction.mean, prediction.deviation)
        )
        inputs = np.zeros((len(mean), sum(self.parts)), np.float32)
        first = 0
        for size in self.parts[:-1]:
            below = probabilities[:, first : first + size - 1].cumsum(axis=1)
            inputs[np.arange(len(mean)), first + (below < rng.random((len(mean), 1))).sum(axis=1)] = 1
            first += size
        inputs[:, first:] = mean + deviation * rng.standard_normal(mean.shape)
        return inputs
