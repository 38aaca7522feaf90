"""Q-learning on an i-state that prediction trains too."""

from typing import Any

from torch import Tensor

from agents.predictive.agent import PredictiveAlgorithm
from agents.predictive.learner import weigh_models
from agents.recurrent.q_learning import QLearning


class PredictiveQ(PredictiveAlgorithm, QLearning):
    """Q-learning from replayed episodes, on an i-state that also learns to predict.

    `targets` is "replay", or None for Q-learning alone. Other keywords are fields of
    `agents.predictive.settings.Settings`.
    """

    def _policy_keywords(self) -> dict[str, Any]:
        return super()._policy_keywords() | {"standardize": True}

    def train(self) -> None:
        if self.targets:
            weigh_models(self.policy, self.settings)
        super().train()

    def _update_scales(self, i_states: Tensor) -> None:
        if self.settings.standardize_i_states:
            self.policy.standardizer.update(i_states)
        super()._update_scales(i_states)
