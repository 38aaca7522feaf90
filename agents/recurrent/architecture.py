"""What a policy is built from."""

from dataclasses import dataclass
from typing import Any

import torch

from agents.recurrent.settings import AuxiliarySettings, MemorySettings

# sb3-contrib's names for our settings
RENAMED = {"lstm_hidden_size": "hidden_size", "n_lstm_layers": "n_layers", "lstm_kwargs": "cell_kwargs"}
ONLY_FOR_SDE = ("full_std", "use_expln")


@dataclass(frozen=True)
class Architecture(AuxiliarySettings, MemorySettings):
    """The settings of the networks, what the agent knows of its env, and SB3's `policy_kwargs`."""

    standardize: bool = False  # the i-state, before the heads read it
    greedy: bool = False  # the action outputs are advantages, and the largest one is taken
    gamma: float = 0.99
    n_states: int | None = None  # of a table
    state_size: int = 0  # the width of the true state's features; 0 without a model
    privileged: bool = False  # the agent's hooks read the true states

    net_arch: Any = None
    activation_fn: Any = None
    ortho_init: bool = False
    log_std_init: float = 0.0
    features_extractor_class: Any = None
    features_extractor_kwargs: dict[str, Any] | None = None
    share_features_extractor: bool = True
    normalize_images: bool = True
    optimizer_class: Any = torch.optim.Adam
    optimizer_kwargs: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.share_features_extractor and self.critic_memory == "shared":
            raise ValueError("a critic with its own features extractor cannot share the policy's memory")
        if self.critic and self.critic_state:
            raise ValueError(
                "critic_state is a critic too; to give yours the state, set privileged = True on it"
            )

    def layers(self, part: str) -> list[int]:
        """The hidden layers of the head "pi" or "vf"."""
        if self.net_arch is None:
            return [int(self.hidden_size or 0)]
        return list(self.net_arch.get(part, []) if isinstance(self.net_arch, dict) else self.net_arch)


def in_our_names(policy_kwargs: dict[str, Any]) -> dict[str, Any]:
    """sb3-contrib's `policy_kwargs`, with those that are settings here under the setting's name."""
    found = {
        RENAMED.get(name, name): value for name, value in policy_kwargs.items() if name not in ONLY_FOR_SDE
    }
    if found.pop("squash_output", False):
        raise ValueError("squash_output needs gSDE, which these agents do not have")
    if found.get("cell_kwargs", {}) is None:
        del found["cell_kwargs"]
    shares_extractor = found.get("share_features_extractor", True)
    if {"shared_lstm", "enable_critic_lstm"} & found.keys() or not shares_extractor:
        shared, own = found.pop("shared_lstm", False), found.pop("enable_critic_lstm", True)
        if shared and own:
            raise ValueError("shared_lstm=True needs enable_critic_lstm=False")
        found = ({"critic_gradient": 0.0} if shared else {"critic_memory": "own" if own else "none"}) | found
    return found
