"""Learners and planners for POMDPs. Names resolve lazily, so that only the deep agents load torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents.evaluation import evaluate
    from agents.latent.agent import LatentAgent
    from agents.recurrent.a2c import PredictiveA2C, RecurrentA2C
    from agents.recurrent.policy import MlpLstmPolicy
    from agents.recurrent.ppo import PredictivePPO
    from agents.tabular import PASQL

__all__ = [
    "PASQL",
    "LatentAgent",
    "MlpLstmPolicy",
    "PredictiveA2C",
    "PredictivePPO",
    "RecurrentA2C",
    "evaluate",
]

_HOMES = {
    "PASQL": "agents.tabular",
    "LatentAgent": "agents.latent",
    "MlpLstmPolicy": "agents.recurrent.policy",
    "PredictiveA2C": "agents.recurrent.a2c",
    "PredictivePPO": "agents.recurrent.ppo",
    "RecurrentA2C": "agents.recurrent.a2c",
    "evaluate": "agents.evaluation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'agents' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
