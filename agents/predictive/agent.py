"""What prediction adds to any deep agent: its settings, the two models, and what they show."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from stable_baselines3.common.save_util import recursive_getattr
from stable_baselines3.common.type_aliases import GymEnv

from agents.predictive import upgrade
from agents.predictive.diagnostics import diagnose
from agents.predictive.models import ObservationModel, RewardModel
from agents.predictive.policy import MlpLstmPolicy, MlpPolicy
from agents.predictive.settings import Settings, check_read, defaults_of
from agents.predictive.trace import Trace, numbered, trace
from agents.predictive.tracker import PredictiveTracker
from agents.recurrent.algorithm import RecurrentAlgorithm
from agents.recurrent.construction import LSTM_NAMES, MEMORYLESS_NAMES, with_settings
from agents.recurrent.storage import stored_parameters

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
        algo = f"{targets or 'recurrent'}-{self.family}"
        check_read(algo, preset, {name: keywords[name] for name in keywords.keys() & Settings.names()})
        super().__init__(policy, env, **defaults_of(algo, preset) | keywords)

    def _policy_keywords(self) -> dict[str, Any]:
        keywords, settings = super()._policy_keywords(), self.settings
        if not self.targets:
            return keywords
        if issubclass(self.policy_class, MlpPolicy):
            raise ValueError("MlpPolicy has no memory to train by prediction; pass targets=None")
        models = {ObservationModel: {}, RewardModel: {"given_observation": settings.ending_coef > 0}}
        return {"standardize": True} | keywords | {"auxiliaries": models | settings.auxiliaries}

    @property
    def tracker(self) -> PredictiveTracker:
        """A frozen copy of the memory as it is now, with the predictor if there is one."""
        return PredictiveTracker.frozen(self.policy)

    def diagnose(self) -> dict[str, float]:
        """How near the predictor and the i-states are to the truth. Empty without a known model."""
        return diagnose(self.policy, self.env, untrained=lambda: self.build_policy(seed=0))

    def trace(
        self,
        observations: Sequence[Any],
        actions: Sequence[Any],
        rewards: Sequence[float] | None = None,
        action_masks: Any = None,
    ) -> Trace:
        """The i-states and predictions along a history that begins with the observation from `reset`.

        On a known model, observations and actions may be names, and None is a reset that showed nothing.
        `rewards` has one for each action, and only `previous_reward=True` needs it.
        `action_masks` has the env's for each observation, if it has any.
        """
        if action_masks is None and self.needs_masks:
            raise ValueError("this agent's env has action masks, so give trace those of each observation")
        return trace(self.policy, *numbered(self.env, observations, actions), rewards, action_masks)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), *upgrade.RETIRED, "indecision"]

    @classmethod
    def _load_keywords(cls, saved: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        cls.settings_class.check_names(given.keys() & upgrade.RETIRED)
        return super()._load_keywords(saved, upgrade.load_keywords(saved, given)) | upgrade.attributes(saved)

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        stored = stored_parameters(load_path_or_dict, device)
        for name in stored.keys() & self._get_torch_save_params()[0]:
            if isinstance(optimizer := recursive_getattr(self, name), torch.optim.Optimizer):
                stored[name] = upgrade.optimizer_state(stored[name], optimizer, self.policy)
        super().set_parameters(stored, exact_match, device)

    def _restore_progress(self, state: dict[str, Any]) -> None:
        super()._restore_progress(upgrade.checkpoint(state, self.policy.actions.n_masks))
