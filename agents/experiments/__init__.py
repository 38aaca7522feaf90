"""Runs, sweeps, reports and the command line. Nothing else in the project imports this package."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents.experiments.algorithms.base import Algorithm
    from agents.experiments.runs.loading import load_run
    from agents.experiments.runs.recorder import RunRecorder
    from agents.experiments.sweeps.function import train

__all__ = ["Algorithm", "RunRecorder", "load_run", "train"]

_HOMES = {
    "Algorithm": "algorithms.base",
    "RunRecorder": "runs.recorder",
    "load_run": "runs.loading",
    "train": "sweeps.function",
}


def __getattr__(name: str) -> Any:
    """Resolve names lazily: the command line must set its thread count before numpy loads."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
