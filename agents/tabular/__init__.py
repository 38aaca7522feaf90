"""PASQL and its exact analysis. Names resolve lazily, so that the settings load without numba."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents.tabular.agent_state import Controller, Window
    from agents.tabular.best_policy import best_periodic_policy
    from agents.tabular.limit import UnvisitedWarning, induced_mdp, pasql_limit
    from agents.tabular.pasql import PASQL, BehaviorSearch
    from agents.tabular.policies import greedy, policy_value

__all__ = [
    "PASQL",
    "BehaviorSearch",
    "Controller",
    "UnvisitedWarning",
    "Window",
    "best_periodic_policy",
    "greedy",
    "induced_mdp",
    "pasql_limit",
    "policy_value",
]

_HOMES = {
    "PASQL": "pasql",
    "BehaviorSearch": "pasql",
    "Controller": "agent_state",
    "UnvisitedWarning": "limit",
    "Window": "agent_state",
    "best_periodic_policy": "best_policy",
    "greedy": "policies",
    "induced_mdp": "limit",
    "pasql_limit": "limit",
    "policy_value": "policies",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'agents.tabular' has no attribute {name!r}")
    return getattr(import_module(f"agents.tabular.{_HOMES[name]}"), name)
