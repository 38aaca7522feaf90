"""Runs, sweeps, reports and the command line. Nothing else in the project imports this package."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agents.experiments.runs.loading import load_run

__all__ = ["load_run"]


def __getattr__(name: str) -> Any:
    """Resolve `load_run` lazily: the command line must set its thread count before numpy loads."""
    if name != "load_run":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from agents.experiments.runs.loading import load_run

    return load_run
