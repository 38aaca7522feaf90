"""The policies of the released agents: a recurrent policy that may have an o-model and an r-model."""

from typing import Any

from gymnasium import spaces

from agents.predictive.models import ObservationModel, RewardModel
from agents.recurrent.policy import MemorylessPolicy, RecurrentPolicy

# Where format 1 kept the two models' weights.
_RENAMED = {
    "predictor.o_model.": "auxiliaries.ObservationModel.net.",
    "predictor.r_model.": "auxiliaries.RewardModel.net.",
    "predictor.": "auxiliaries.ObservationModel.",
}


class MlpLstmPolicy(RecurrentPolicy):
    """Reads the observation and its own previous action, so the env needs no wrapper.

    It takes any memory as `cell`, and any supported space. Other keywords are the fields of `Architecture`.
    """

    built_in = True

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        cell: Any = "lstm",
        hidden_size: int = 64,
        n_layers: int = 1,
        strong_init: bool = True,
        memory_init: int = 0,
        predictive: bool = False,
        **architecture: Any,
    ) -> None:
        auxiliaries = architecture.get("auxiliaries") or {}
        if predictive and RewardModel not in auxiliaries:  # as in format 1
            own = {ObservationModel: {}, RewardModel: {"given_observation": False}}
            architecture["auxiliaries"] = own | dict(auxiliaries)
        super().__init__(
            observation_space,
            action_space,
            cell=cell,
            hidden_size=hidden_size,
            n_layers=n_layers,
            strong_init=strong_init,
            memory_init=memory_init,
            **{"standardize": predictive} | architecture,
        )
        self.register_load_state_dict_pre_hook(_rename)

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


class MlpPolicy(MemorylessPolicy, MlpLstmPolicy):
    """The same policy without memory, for beliefs and windows."""

    built_in = True


def _rename(module: Any, weights: dict[str, Any], prefix: str, *_: Any) -> None:
    for old, new in _RENAMED.items():
        for key in [key for key in weights if key.startswith(prefix + old)]:
            weights[prefix + new + key.removeprefix(prefix + old)] = weights.pop(key)
