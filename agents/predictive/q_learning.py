"""Q-learning on an i-state that prediction trains too."""

from typing import Any

from agents.predictive.agent import PredictiveAlgorithm
from agents.predictive.learner import weigh_models
from agents.recurrent.q_learning import QLearning
from agents.recurrent.rollout import Rollout, flatten


class PredictiveQ(PredictiveAlgorithm, QLearning):
    """Q-learning from replayed episodes, on an i-state that also learns to predict.

    `targets` is "replay", or None for Q-learning alone. Other keywords are fields of
    `agents.predictive.settings.Settings`.
    """

    def _policy_keywords(self) -> dict[str, Any]:
        return super()._policy_keywords() | {"standardize": True}

    def _prepare(self, rollout: Rollout) -> None:
        super()._prepare(rollout)
        policy = self.policy
        if self.targets:
            weigh_models(policy, self.settings)
        if self.settings.standardize_i_states:
            policy.standardizer.update(policy.tensor(flatten(rollout.i_states)))
