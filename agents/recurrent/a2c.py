"""Advantage actor-critic: one gradient step a rollout."""

from agents._moved import moved_to
from agents.recurrent.algorithm import RecurrentAlgorithm
from agents.recurrent.rollout import Rollout

__getattr__ = moved_to("agents.predictive.algorithms", "PredictiveA2C", "RecurrentA2C")


class BaseA2C(RecurrentAlgorithm):
    family = "a2c"

    def _update(self, rollout: Rollout) -> dict[str, float]:
        """The policy loss is −mean(A_t log π(a_t | n_t))."""
        if self._can_compile_steps():
            return next(self._compiled_steps(rollout))
        (minibatch,) = self._minibatches(rollout, batch_size=None)
        return self._descend(-(minibatch.advantages * minibatch.log_probs).mean(), minibatch)
