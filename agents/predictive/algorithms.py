"""A2C and PPO with prediction, and with planning on their public hooks."""

from typing import Any

import numpy as np
from sb3_contrib import RecurrentPPO
from scipy.special import softmax

from agents.memory.overrides import overrides
from agents.predictive.agent import PredictiveAlgorithm
from agents.predictive.learner import PredictiveLearner
from agents.predictive.lookahead import (
    Planned,
    action_values,
    candidate_actions,
    is_allowed,
    planning_loss,
)
from agents.recurrent.actions import EnumerableActions
from agents.recurrent.actor_critic import ActorCritic
from agents.recurrent.learner import ReplayLearner
from agents.recurrent.plain_ppo import PlainPPOUpdate, is_plain_ppo
from agents.recurrent.rollout import Rollout, flatten
from agents.recurrent.update import Minibatch, Update, WeightedLosses


class PredictiveActorCritic(PredictiveAlgorithm, ActorCritic):  # type: ignore[misc]
    """With a predictor, the memory has an optimizer of its own, and the agent looks ahead."""

    # What one hook leaves for the next, within an update.
    _planning_steps: np.ndarray = np.zeros(0, int)
    _planned: Planned | None = None

    def _build_learner(self) -> ReplayLearner | None:
        if not self.targets:
            return super()._build_learner()
        if self.settings.planning_coef and not self.settings.ending_coef:
            raise ValueError("planning must know when an episode ends; set ending_coef above 0")
        if self.settings.planning_coef and self.settings.novelty_coef:
            raise ValueError("planning cannot see the novelty bonus, and shuns it; set planning_coef=0")
        return PredictiveLearner(self.policy, self.targets, self.settings)

    @property
    def rl_trains_memory(self) -> bool:
        return not self.targets or self.settings.joint

    def states_to_keep(self, shape: tuple[int, int]) -> np.ndarray:
        keep, settings = super().states_to_keep(shape), self.settings
        count = settings.planning_states if self.targets and settings.planning_coef else 0
        self._planning_steps = self._rng.permutation(keep.size)[:count]
        keep.flat[self._planning_steps] = True
        return keep

    def expected_values(self, rollout: Rollout) -> np.ndarray | None:
        """Looks ahead, and keeps each action's advantage for the planning loss."""
        self._planned, steps = None, self._planning_steps
        if not len(steps):
            return super().expected_values(rollout)
        policy, size = self.policy, rollout.rewards.size
        outputs, i_states = flatten(rollout.action_outputs)[steps], flatten(rollout.i_states)[steps]
        candidates, memory = candidate_actions(policy, outputs, self._rng), rollout.memory_after(steps)
        found = action_values(policy, policy.tensor(i_states), memory, candidates, self.gamma, self._rng)
        q = found.numpy(force=True)
        enumerable = isinstance(policy.actions, EnumerableActions)
        values = (softmax(outputs, axis=1) * q).sum(1) if enumerable else q.mean(1)
        allowed = is_allowed(outputs) if enumerable else np.ones(q.shape, bool)
        q = allowed * (q - values[:, None])
        if self.settings.normalize_advantage:
            q /= np.sqrt(np.square(q[allowed]).mean()) + 1e-8
        expected, slots = np.full(size, np.nan, np.float32), np.full(size, -1)
        expected[steps], slots[steps] = values, np.arange(len(steps))
        self._planned = Planned(slots, candidates, q)
        # These are values of the history alone, which would bias a critic that reads more.
        return expected.reshape(rollout.rewards.shape) if policy.critic is None else None

    def policy_losses(self, minibatch: Minibatch) -> WeightedLosses:
        losses, space, tensor = super().policy_losses(minibatch), self.policy.actions, self.policy.tensor
        if self._planned is None:
            return losses
        weights, candidates, q = map(tensor, self._planned.at(minibatch.steps.numpy(force=True)))
        if isinstance(space, EnumerableActions):
            planning = planning_loss(minibatch.parameters, q, self.entropy_bonus, self.exploration_level)
        else:  # the policy gradient, sampled
            parameters = minibatch.parameters.repeat_interleave(q.shape[1], 0)
            planning = -(q * space.log_prob(parameters, candidates.flatten(0, 1)).view_as(q)).mean(1)
        return losses | {"planning_loss": (self.settings.planning_coef, (weights * planning).mean())}

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        modules, variables = super()._get_torch_save_params()
        return modules + ["learner.optimizer"] * bool(self.targets), variables

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_planning_steps", "_planned"]


class PredictiveA2C(PredictiveActorCritic):
    """A2C on an i-state that is learned by predicting observations and rewards.

    `targets` is "replay", "reference", or None for no prediction. Other keywords are fields of
    `agents.predictive.settings.Settings`.
    """

    family = "a2c"


class RecurrentA2C(PredictiveA2C):
    """A2C whose memory learns from the RL loss alone: the paper's baseline."""

    def __init__(self, policy: Any, env: Any, **settings: Any) -> None:
        super().__init__(policy, env, targets=None, **settings)

    def _setup_model(self) -> None:
        if self.targets:  # only `load` can have set it
            raise ValueError("this file holds an agent with a predictor; use PredictiveA2C.load")
        super()._setup_model()


class PredictivePPO(PredictiveActorCritic, RecurrentPPO):  # type: ignore[misc]
    """PPO on an i-state that is learned by predicting observations and rewards.

    `targets` is "replay", "reference", or None for plain recurrent PPO. Other keywords are fields of
    `agents.predictive.settings.Settings`.
    """

    family = "ppo"

    def _update(self) -> Update:
        update = super()._update()
        if is_plain_ppo(update) and not overrides(self, PredictivePPO, ["policy_losses"]):
            return PlainPPOUpdate(**vars(update))
        return update
