"""Fitting a POMDP to episodes, and an agent that plans in what it has fitted. Nothing here needs torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents.latent.agent import LatentAgent
    from agents.latent.episodes import Episodes
    from agents.latent.fit import Fit, fit_pomdp
    from agents.latent.log import read_log

__all__ = ["Episodes", "Fit", "LatentAgent", "fit_pomdp", "read_log"]

# Names resolve lazily, so that reading the settings or a log does not load numba.
_HOMES = {"Episodes": "episodes", "Fit": "fit", "LatentAgent": "agent", "fit_pomdp": "fit", "read_log": "log"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
