"""From run folders to a report's two frames."""

import math
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from agents.experiments.errors import explain
from agents.experiments.report.folders import FoundRun, find_runs
from agents.experiments.report.references import exact_model, reference_columns
from agents.experiments.report.results import CURVE_COLUMNS, FINISHED, KEY, RETURN, RUN_COLUMNS, UNDISCOUNTED
from agents.experiments.runs.config import RunConfig

_FROM_SUMMARY = ("steps", "seconds", RETURN, "return_stderr", UNDISCOUNTED, "discount", "n_parameters")


def collect(
    folder: Path, planner_iterations: int, metric: str = RETURN, allow_import: Collection[str] = ()
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A run that is unfinished or cannot be read still gets a row, with the reason as its status."""
    found = find_runs(folder, metric)
    if not any(metric in point for run in found for point in run.curve.values()) and metric != UNDISCOUNTED:
        raise ValueError(
            f"no run under {folder} logs {metric!r}; the metrics are the columns of progress.csv"
        )
    examples = {run.env: run for run in found if run.status == FINISHED}
    references = {env: _references(run, planner_iterations, allow_import) for env, run in examples.items()}
    rows, points = [], []
    for run in found:
        key = {"env": run.env, "method": run.method, "seed": run.config and run.config.seed}
        where = run.folder.relative_to(folder).as_posix()
        own = {**key, **_measures(run, metric), "status": run.status, "folder": where}
        rows.append({"model_digest": "", "planner": "", **references.get(run.env, {}), **own})
        points += [{**key, "steps": steps, **point} for steps, point in run.curve.items()]
    runs, curves = _frame(rows, RUN_COLUMNS, metric), _frame(points, CURVE_COLUMNS, metric)
    return runs.sort_values([*KEY, "folder"]), curves.sort_values([*KEY, "steps"])


def _frame(rows: list[dict[str, Any]], kinds: dict[str, type], metric: str) -> pd.DataFrame:
    numeric = {name: float for name, kind in kinds.items() if kind is not str} | {metric: float}
    return pd.DataFrame(rows, columns=list(kinds | numeric)).astype(numeric)


def _measures(run: FoundRun, metric: str) -> dict[str, Any]:
    if run.status != FINISHED:
        return {}
    measures = {name: run.summary[name] for name in _FROM_SUMMARY}
    logged = [point[metric] for point in run.curve.values() if metric in point]
    privileged = run.summary.get("privileged")
    return {
        metric: logged[-1] if logged else math.nan,
        **measures,
        "privileged": None if privileged is None else int(bool(privileged)),
    }


def _has_changed(config: RunConfig, model_path: Path | None) -> bool:
    of_the_env = {name: digest for name, digest in config.digests.items() if name == "env"}
    return bool(replace(config, digests=of_the_env).changed_sources(model_path))


def _references(run: FoundRun, iterations: int, allow_import: Collection[str]) -> dict[str, Any]:
    config = run.config
    assert config is not None
    try:
        config.check_env_imports(allow_import)
        model = exact_model(config.recipe(path := config.model_path(run.folder)))
        if model is not None and _has_changed(config, path):
            raise ValueError("its model has changed since these runs")
    except Exception as error:  # the user's env may raise anything, and the runs' own numbers stand
        print(f"{run.env} has no planner's return: {explain(error)}", file=sys.stderr)
        return {}
    if model is None:
        return {}
    columns = reference_columns(run.env, model, run.summary["horizon"], run.summary["discount"], iterations)
    return {"model_digest": f"sha256:{model.digest[:16]}", **columns}
