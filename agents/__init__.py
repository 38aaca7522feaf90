"""Learners and planners for POMDPs. Names resolve lazily, so that only the deep agents load torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents.evaluation import evaluate
    from agents.latent.agent import LatentAgent
    from agents.predictive.algorithms import PredictiveA2C, PredictivePPO, RecurrentA2C
    from agents.predictive.policy import MlpLstmPolicy
    from agents.recurrent.auxiliary import Auxiliary
    from agents.tabular import PASQL

__all__ = [
    "PASQL",
    "Auxiliary",
    "LatentAgent",
    "MlpLstmPolicy",
    "PredictiveA2C",
    "PredictivePPO",
    "RecurrentA2C",
    "evaluate",
]

_HOMES = {
    "PASQL": "agents.tabular",
    "Auxiliary": "agents.recurrent.auxiliary",
    "LatentAgent": "agents.latent",
    "MlpLstmPolicy": "agents.predictive.policy",
    "PredictiveA2C": "agents.predictive.algorithms",
    "PredictivePPO": "agents.predictive.algorithms",
    "RecurrentA2C": "agents.predictive.algorithms",
    "evaluate": "agents.evaluation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'agents' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
