"""The agents' policies: a recurrent policy that may have an o-model and an r-model."""

import warnings
from typing import Any, Self

import torch
from gymnasium import spaces
from stable_baselines3.common.utils import get_device

from agents.memory import Memory
from agents.predictive import upgrade
from agents.recurrent.cells import NoMemory
from agents.recurrent.policy import RecurrentPolicy


class MlpLstmPolicy(RecurrentPolicy):
    """Reads the observation and its own previous action, so the env needs no wrapper.

    It takes any memory as `cell`, and any supported space. Its keywords are the fields of `Architecture`.
    """

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, **architecture: Any
    ) -> None:
        super().__init__(observation_space, action_space, **architecture)
        self.register_load_state_dict_pre_hook(upgrade.weights)

    @classmethod
    def load(cls, path: str, device: torch.device | str = "auto") -> Self:
        """As in SB3, whose files hold pickles: load only those that you trust."""
        saved = torch.load(path, map_location=get_device(device), weights_only=False)
        policy = cls(**upgrade.policy_keywords(saved["data"]))
        policy.load_state_dict(saved["state_dict"])
        return policy.to(get_device(device))

    @property
    def predictive(self) -> bool:
        return "ObservationModel" in self.auxiliaries and "RewardModel" in self.auxiliaries

    @property
    def o_model(self) -> Any:
        return self.auxiliaries["ObservationModel"]

    @property
    def r_model(self) -> Any:
        return self.auxiliaries["RewardModel"]

    def training_state(self) -> list[Any]:
        reference = [self.o_model.reference] if self.predictive else []
        return super().training_state() + reference


class MlpPolicy(MlpLstmPolicy):
    """The same policy without memory, for beliefs and windows."""

    def _build_memory(self) -> Memory:
        for name in ("cell", "cell_kwargs", "previous_reward"):
            if getattr(self.architecture, name) not in ("lstm", {}, False):
                warnings.warn(f"a policy without memory does not read {name}", stacklevel=2)
        size, gain = self.learned_size + self.encoded_size, 3.0 if self.architecture.strong_init else 1.0
        return NoMemory(size + self.previous_size, size, gain)
