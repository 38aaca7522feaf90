"""The deep agents: A2C and PPO with prediction, curiosity and planning on their public hooks."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.save_util import recursive_getattr
from stable_baselines3.common.type_aliases import GymEnv

from agents.predictive import upgrade
from agents.predictive.diagnostics import diagnose
from agents.predictive.learner import PredictiveLearner
from agents.predictive.lookahead import (
    Curiosity,
    Planned,
    action_values,
    candidate_actions,
    observation_entropy,
    planning_loss,
    planning_pull,
)
from agents.predictive.models import ObservationModel, RewardModel
from agents.predictive.policy import MlpLstmPolicy, MlpPolicy
from agents.predictive.settings import Settings, defaults_of
from agents.predictive.trace import Trace, numbered, trace
from agents.predictive.tracker import PredictiveTracker
from agents.recurrent.actions import ListedActions
from agents.recurrent.algorithm import RecurrentAlgorithm
from agents.recurrent.compiled.head import log_softmax
from agents.recurrent.compiled.step import Pulls
from agents.recurrent.construction import LSTM_NAMES, MEMORYLESS_NAMES, with_settings
from agents.recurrent.learner import ReplayLearner
from agents.recurrent.rollout import Rollout, flatten
from agents.recurrent.storage import stored_parameters
from agents.recurrent.update import Minibatch, WeightedLosses

TARGETS = ("replay", "reference", None)


@with_settings(Settings)
class PredictiveAlgorithm(RecurrentAlgorithm):
    """`targets` is "replay", "reference", or None for no prediction. Other keywords are `Settings`."""

    settings: Settings
    policy_aliases: ClassVar[dict[str, Any]] = {
        **dict.fromkeys(LSTM_NAMES, MlpLstmPolicy),
        **dict.fromkeys(MEMORYLESS_NAMES, MlpPolicy),
    }
    policy: MlpLstmPolicy
    # What one hook leaves for the next, within an update.
    _planning_steps: np.ndarray = np.zeros(0, int)
    _curiosity: Curiosity | None = None
    _planned: Planned | None = None

    def __init__(
        self,
        policy: str | type[MlpLstmPolicy],
        env: GymEnv | str | None,
        *,
        targets: str | None = "replay",
        preset: str = "default",
        **keywords: Any,
    ) -> None:
        if targets not in TARGETS:
            raise ValueError(f"targets is {targets!r}; it should be one of {TARGETS}")
        self.targets, self.preset = targets, preset
        defaults = defaults_of(f"{targets or 'recurrent'}-{self.family}", preset)
        super().__init__(policy, env, **defaults | keywords)

    def _policy_keywords(self) -> dict[str, Any]:
        keywords, settings = super()._policy_keywords(), self.settings
        if not self.targets:
            if settings.lookahead_samples:
                raise ValueError("lookahead_samples needs a predictor: use replay or reference targets")
            return keywords
        if issubclass(self.policy_class, MlpPolicy):
            raise ValueError("MlpPolicy has no memory to train by prediction; pass targets=None")
        if not settings.ending_coef and (settings.planning_coef or settings.lookahead_samples):
            raise ValueError("planning and lookahead must know when an episode ends; set ending_coef above 0")
        models = {ObservationModel: {}, RewardModel: {"given_observation": settings.ending_coef > 0}}
        return {"standardize": True} | keywords | {"auxiliaries": models | settings.auxiliaries}

    def _build_learner(self) -> ReplayLearner | None:
        if self.targets:
            return PredictiveLearner(self.policy, self.targets, self.settings)
        return super()._build_learner()

    @property
    def rl_trains_memory(self) -> bool:
        return not self.targets or self.settings.joint

    def states_to_keep(self, shape: tuple[int, int]) -> np.ndarray:
        keep, settings = super().states_to_keep(shape), self.settings
        count = settings.planning_states if self.targets and settings.planning_coef else 0
        self._planning_steps = self._rng.permutation(keep.size)[:count]
        keep.flat[self._planning_steps] = True
        return keep

    def reward_bonus(self, rollout: Rollout) -> np.ndarray | float:
        self._curiosity, policy = None, self.policy
        if not (self.targets and self.settings.curiosity_coef and policy.encoder.n_symbols):
            return super().reward_bonus(rollout)
        entropy = observation_entropy(policy, flatten(rollout.i_states), flatten(rollout.taken))
        coef = self.settings.curiosity_coef * self.pace.exploration
        self._curiosity = Curiosity(coef, usual_entropy=float(entropy.mean()))
        return self._curiosity.reward(entropy).reshape(rollout.rewards.shape)

    def expected_values(self, rollout: Rollout) -> np.ndarray | None:
        """Looks ahead, and keeps each action's advantage for the planning loss."""
        self._planned, steps = None, self._planning_steps
        if not len(steps):
            return super().expected_values(rollout)
        policy, size = self.policy, rollout.rewards.size
        outputs, i_states = flatten(rollout.action_outputs)[steps], flatten(rollout.i_states)[steps]
        candidates, memory = candidate_actions(policy, outputs, self._rng), rollout.memory_after(steps)
        q = action_values(
            policy,
            policy.tensor(i_states),
            memory,
            candidates,
            self.gamma,
            self._rng,
            curiosity=self._curiosity,
        ).numpy(force=True)
        listed = isinstance(policy.actions, ListedActions)
        values = np.einsum("ij,ij->i", np.exp(log_softmax(outputs)), q) if listed else q.mean(1)
        q -= values[:, None]
        if self.settings.normalize_advantage:
            q /= np.sqrt(np.square(q).mean()) + 1e-8
        expected, slots = np.full(size, np.nan, np.float32), np.full(size, -1)
        expected[steps], slots[steps] = values, np.arange(len(steps))
        self._planned = Planned(slots, candidates, q)
        return expected.reshape(rollout.rewards.shape)

    def policy_losses(self, minibatch: Minibatch) -> WeightedLosses:
        losses, space, tensor = super().policy_losses(minibatch), self.policy.actions, self.policy.tensor
        if self._planned is None:
            return losses
        weights, candidates, q = map(tensor, self._planned.at(minibatch.steps.numpy(force=True)))
        if isinstance(space, ListedActions):
            planning = planning_loss(minibatch.parameters, q, self.entropy_bonus, self.pace.exploration)
        else:  # the policy gradient, sampled
            parameters = minibatch.parameters.repeat_interleave(q.shape[1], 0)
            planning = -(q * space.log_prob(parameters, candidates.flatten(0, 1)).view_as(q)).mean(1)
        return losses | {"planning_loss": (self.settings.planning_coef, (weights * planning).mean())}

    def _pulls(self, steps: np.ndarray, log_policy: np.ndarray) -> Pulls:
        pulls = super()._pulls(steps, log_policy)
        if self._planned is None:
            return pulls
        weights, _, q = self._planned.at(steps)
        pull = planning_pull(log_policy, q, self.entropy_bonus, self.pace.exploration)
        return pulls | {"planning_loss": (self.settings.planning_coef, weights[:, None] * pull)}

    @torch.no_grad()
    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        """As in SB3. With `lookahead_samples` the action is the best by lookahead."""
        policy, samples = self.policy, self.settings.lookahead_samples
        if not samples:
            return policy.predict(observation, state, episode_start, deterministic)
        i_states, memory = policy.perceive(observation, state, episode_start)
        rng = np.random.default_rng(0 if deterministic else int(torch.randint(2**62, ())))
        candidates = candidate_actions(policy, policy.action_outputs(i_states).cpu().numpy(), rng)
        q = action_values(policy, i_states, memory, candidates, self.gamma, rng, samples)
        best = candidates[np.arange(len(q)), q.argmax(1).cpu().numpy()]
        return policy.prediction(observation, torch.from_numpy(best), memory)

    @property
    def tracker(self) -> PredictiveTracker:
        """A frozen copy of the memory as it is now, with the predictor if there is one."""
        return PredictiveTracker.frozen(self.policy)

    def diagnose(self) -> dict[str, float]:
        """How near the predictor and the i-states are to the truth. Empty without a known model."""
        return diagnose(self.policy, self.env, untrained=lambda: self.build_policy(seed=0))

    def trace(
        self, observations: Sequence[Any], actions: Sequence[Any], rewards: Sequence[float] | None = None
    ) -> Trace:
        """The i-states and predictions along a history that begins with the observation from `reset`.

        On a known model, observations and actions may be names, and None is a reset that showed nothing.
        `rewards` has one for each action, and only `previous_reward=True` needs it.
        """
        return trace(self.policy, *numbered(self.env, observations, actions), rewards)

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        modules, variables = super()._get_torch_save_params()
        return modules + ["learner.optimizer"] * bool(self.targets), variables

    def _excluded_save_params(self) -> list[str]:
        return [
            *super()._excluded_save_params(),
            "_curiosity",
            "_planning_steps",
            "_planned",
            *upgrade.RETIRED,
        ]

    @classmethod
    def _load_keywords(cls, saved: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        cls.settings_class.check_names(given.keys() & upgrade.RETIRED)
        return super()._load_keywords(saved, upgrade.load_keywords(saved, given))

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        stored = stored_parameters(load_path_or_dict, device)
        for name in stored.keys() & self._get_torch_save_params()[0]:
            if isinstance(optimizer := recursive_getattr(self, name), torch.optim.Optimizer):
                stored[name] = upgrade.optimizer_state(stored[name], optimizer, self.policy)
        super().set_parameters(stored, exact_match, device)

    def _restore_progress(self, state: dict[str, Any]) -> None:
        super()._restore_progress(upgrade.checkpoint(state))


class PredictiveA2C(PredictiveAlgorithm):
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


class PredictivePPO(PredictiveAlgorithm, RecurrentPPO):
    """PPO on an i-state that is learned by predicting observations and rewards.

    `targets` is "replay", "reference", or None for plain recurrent PPO. Other keywords are fields of
    `agents.predictive.settings.Settings`.
    """

    family = "ppo"
