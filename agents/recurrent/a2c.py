"""Advantage actor-critic: one gradient step a rollout."""

from typing import Any

from agents.predictive.settings import Settings
from agents.recurrent.algorithm import RecurrentAlgorithm
from agents.recurrent.rollout import Rollout
from agents.recurrent.targets import Targets


class PredictiveA2C(RecurrentAlgorithm):
    """A2C on an i-state that is learned by predicting observations and rewards.

    `targets` is "replay", "reference", or None for no prediction. Other keywords are fields of
    `agents.predictive.settings.Settings`.
    """

    family = "a2c"

    def _improve_policy(self, rollout: Rollout, targets: Targets, settings: Settings) -> dict[str, float]:
        """The policy loss is −mean(A_t log π(a_t | n_t))."""
        ((steps, i_states),) = self._minibatches(rollout, 1, settings)
        batch, log_policy = targets.at(steps), self.policy.action_net(i_states).log_softmax(-1)
        taken = log_policy.gather(1, batch.actions[:, None])[:, 0]
        return self._descend(-(batch.advantages * taken).mean(), log_policy, i_states, batch, settings)


class RecurrentA2C(PredictiveA2C):
    """A2C whose i-dynamics learn from the RL loss alone: the paper's baseline."""

    def __init__(self, policy: Any, env: Any, **settings: Any) -> None:
        super().__init__(policy, env, targets=None, **settings)

    def _setup_model(self) -> None:
        if self.targets:  # only `load` can have set it
            raise ValueError("this file holds an agent with a predictor; use PredictiveA2C.load")
        super()._setup_model()
