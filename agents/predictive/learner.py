"""Trains the memory apart from the policy, on the losses that replay serves."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor, nn

from agents.predictive.policy import MlpLstmPolicy
from agents.predictive.reference import Reference
from agents.predictive.settings import Settings
from agents.recurrent.actions import ContinuousActions
from agents.recurrent.learner import ReplayLearner
from agents.recurrent.optimizer import make_optimizer, parameters_of, set_learning_rate
from agents.recurrent.rollout import Rollout, flatten
from agents.recurrent.sequences import Sequences, joined

MAX_GRAD_NORM = 1.0


def weigh_models(policy: Any, settings: Settings) -> None:
    policy.o_model.weight = settings.observation_coef
    policy.r_model.loss_weights = {"reward_loss": settings.reward_coef, "ending_loss": settings.ending_coef}


class PredictiveLearner(ReplayLearner):
    """Has its own optimizer and clip, so that a large predictive loss never shrinks the policy's step."""

    _received: list[Tensor | None]  # the sum of `_count` gradients of RL steps
    _count: int

    def __init__(self, policy: MlpLstmPolicy, targets: str, settings: Settings) -> None:
        super().__init__(policy, settings, policy.auxiliaries_of("replay"))
        self.o_model, self.r_model = policy.o_model, policy.r_model
        own = (parameter for auxiliary in self.auxiliaries for parameter in auxiliary.parameters())
        self.optimizer = make_optimizer(policy, [*policy.memory_parameters(), *own])
        self.trained = parameters_of(self.optimizer)
        self._forget_gradients()
        self.reference = None
        if targets == "reference":
            if isinstance(policy.actions, ContinuousActions):
                raise ValueError("the inferential reference needs discrete actions; use replay targets")
            self.reference = Reference(policy.encoder, settings.reference_megabytes, settings.previous_reward)
        self.o_model.reference = self.r_model.reference = self.reference
        self._configure(settings)

    def _configure(self, settings: Settings) -> None:
        """Hand the two models their settings, which a callback may have changed."""
        weigh_models(self.policy, settings)
        self.o_model.count_weighted = self.r_model.count_weighted = settings.count_weighted

    def remember(self, rollout: Rollout, settings: Any) -> None:
        self._configure(settings)
        super().remember(rollout, settings)

    def add(self, histories: list[Sequences]) -> None:
        if self.reference is not None:
            self.reference.update(joined(histories))
        super().add(histories)

    def add_gradient(self, gradients: list[Tensor | None]) -> None:
        self._received, self._count = _sum(self._received, gradients), self._count + 1

    def _forget_gradients(self) -> None:
        self._received, self._count = [None] * len(self.trained), 0

    def train(
        self,
        rollout: Rollout,
        settings: Settings,
        step_size: Callable[[Any], float],
        rng: np.random.Generator,
    ) -> dict[str, float]:
        """The first step adds the mean gradient that this update's RL steps had on the memory."""
        if settings.standardize_i_states:
            self.policy.standardizer.update(self.policy.tensor(flatten(rollout.i_states)))
        rate = step_size(settings.predictor_learning_rate)
        set_learning_rate(self.optimizer, rate)
        metrics = self.descend(self.optimizer, MAX_GRAD_NORM, settings, rng)
        self._forget_gradients()
        return metrics

    def _gradients(self, loss: Tensor, parameters: list[nn.Parameter]) -> list[Tensor | None]:
        received = [None if total is None else total / self._count for total in self._received]
        self._forget_gradients()
        return _sum(super()._gradients(loss, parameters), received)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"reference": self.reference and self.reference.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if self.reference is not None:
            self.reference.load_state_dict(state["reference"])


def _sum(these: list[Tensor | None], those: list[Tensor | None]) -> list[Tensor | None]:
    return [a if b is None else b if a is None else a + b for a, b in zip(these, those, strict=True)]
