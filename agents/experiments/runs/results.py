"""How a run is measured, and how its result or its failure is written down."""

import math
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from agents.core.evaluation import Evaluation
from agents.experiments.errors import explain
from agents.experiments.runs.config import ERROR, RunConfig
from agents.experiments.storage import write_text

EVALUATION_SCHEME = 2  # the version of the way in which an evaluation seeds its envs


def evaluation_seed(seed: int, steps: int) -> int:
    """Each evaluation of each run has episodes of its own."""
    return int(np.random.SeedSequence(seed, spawn_key=(steps,)).generate_state(1, np.uint64)[0] >> 11)


def evaluation_metrics(result: Evaluation) -> dict[str, float | None]:
    return {f"eval/{name}": value for name, value in _returns(result).items()}


def describe_result(result: Evaluation) -> dict[str, Any]:
    """The result as JSON values. One episode has no standard error."""
    how = {"discount": result.discount, "horizon": result.horizon, "episodes": len(result.returns)}
    return {**_returns(result), **how}


def summarize(config: RunConfig, steps: int, seconds: float, result: Evaluation) -> dict[str, Any]:
    return {
        "env": config.env_name,
        "algo": config.algo,
        "seed": config.seed,
        "steps": steps,
        "seconds": seconds,
        **describe_result(result),
        "evaluation_seed": evaluation_seed(config.seed, steps),
        "evaluation_scheme": EVALUATION_SCHEME,
    }


def write_error(folder: Path, error: BaseException) -> None:
    with suppress(OSError):  # the disk may be what failed
        write_text(folder / ERROR, f"{explain(error)}\n\n{''.join(traceback.format_exception(error))}")


def _returns(result: Evaluation) -> dict[str, float | None]:
    returns = {
        "return_mean": result.mean,
        "return_stderr": result.stderr if len(result.returns) > 1 else None,
        "undiscounted_return_mean": float(result.undiscounted_returns.mean()),
    }
    for name, value in returns.items():
        if value is not None and not math.isfinite(value):
            raise FloatingPointError(f"the evaluation's {name} is {value}; check the env's rewards")
    return returns
