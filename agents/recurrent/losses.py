"""The auxiliary losses that can be asked for by name. They use only what a user's own would."""

import numpy as np
import torch
from torch import Tensor

from agents.recurrent.auxiliary import Auxiliary, AuxiliarySpec, Batch
from agents.recurrent.layers import head, scale_outputs
from agents.recurrent.returns import discounted_sums


class LambdaDiscrepancy(Auxiliary):
    """The squared difference of two critics that learn λ-returns with different λ (Allen et al., 2024).

    On a Markov state both have the same fixed point, so the difference shows what the memory lacks.
    """

    def __init__(self, spec: AuxiliarySpec, lambdas: tuple[float, float] = (0.95, 0.5)) -> None:
        super().__init__(spec)
        if np.shape(lambdas) != (2,) or not all(0 <= each <= 1 for each in lambdas):
            raise ValueError(f"lambdas is {lambdas!r}; it should be two numbers from 0 to 1")
        self.lambdas = np.array(lambdas)
        self.critics = head(spec.i_state_size, [spec.i_state_size], 2)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        values = self.critics(batch.i_states)
        with torch.no_grad():
            returns = self._returns(batch, self.critics(batch.next_i_states))
        return {
            "lambda_value_loss": batch.on_policy * (values - returns).square().mean(1),
            "lambda_discrepancy": (values[:, 0] - values[:, 1]).square(),
        }

    def rescale(self, factor: float) -> None:
        scale_outputs(self.critics, factor)

    def _returns(self, batch: Batch, next_values: Tensor) -> Tensor:
        """G = r + γ ((1 − λ) V' + λ G'), [N, 2]. V' stands for G' where the policy's own steps end."""
        discounts = self.spec.gamma * ~batch.terminated[:, None]
        goes_on = ~batch.last & batch.on_policy.roll(-1)
        traces = goes_on[:, None] * next_values.new_tensor(self.lambdas)
        targets = batch.rewards[:, None] / batch.reward_unit + discounts * (1 - traces) * next_values
        return next_values.new_tensor(
            discounted_sums(targets.cpu().numpy(), (discounts * traces).cpu().numpy())
        )


class StatePrediction(Auxiliary):
    """The cross-entropy to a table's true state, or the squared error to a simulator's state's features.

    The belief minimizes the first, and the features' mean under it the second.
    """

    privileged = True

    def __init__(self, spec: AuxiliarySpec) -> None:
        super().__init__(spec)
        self.logits = head(spec.i_state_size, [spec.i_state_size], spec.state_size)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        outputs = self.logits(batch.i_states)
        if self.spec.n_states is None:
            return {"state_loss": (outputs - batch.state_features).square().mean(1)}
        return {"state_loss": torch.nn.functional.cross_entropy(outputs, batch.states, reduction="none")}


AUXILIARIES: dict[str, type[Auxiliary]] = {
    "lambda-discrepancy": LambdaDiscrepancy,
    "state-prediction": StatePrediction,
}
