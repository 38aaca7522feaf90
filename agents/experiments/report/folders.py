"""Find and read the runs under a folder. What cannot be used is kept too, with the reason."""

import csv
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agents.experiments.errors import explain
from agents.experiments.report.labels import run_labels
from agents.experiments.report.results import FINISHED, RETURN, UNDISCOUNTED
from agents.experiments.runs.config import CONFIG, ERROR, PROGRESS, SUMMARY, RunConfig
from agents.experiments.storage import read_json

Curve = dict[int, dict[str, float]]  # the metrics at each step
_NUMBERS = ("steps", "seconds", RETURN, "return_stderr", UNDISCOUNTED, "discount", "horizon", "n_parameters")


@dataclass
class FoundRun:
    folder: Path
    status: str
    config: RunConfig | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    curve: Curve = field(default_factory=dict)
    env: str = ""
    method: str = ""


def has_runs(folder: Path) -> bool:
    return any(problem is None for _, problem in walk(folder))


def find_runs(folder: Path, metric: str = RETURN) -> list[FoundRun]:
    """Every run, with labels if its config can be read and it is no other's copy. One must be finished."""
    runs = [FoundRun(path, problem) if problem else _read(path, metric) for path, problem in walk(folder)]
    originals: dict[Path, FoundRun] = {}
    for run in sorted(runs, key=lambda run: run.status != FINISHED):
        if run.config and (first := originals.setdefault(run.config.folder, run)) is not run:
            run.config, run.summary, run.curve = None, {}, {}
            run.status = f"a second copy of {first.folder.relative_to(folder)}"
    if not any(run.status == FINISHED for run in runs):
        detail = f"; of the {len(runs)} that it has, the first: {runs[0].status}" if runs else ""
        raise ValueError(f"{folder} holds no finished run{detail}")
    labels = run_labels([run.config for run in originals.values() if run.config])
    for run, (env, method) in zip(originals.values(), labels, strict=True):
        run.env, run.method = env, method
    _separate_measurements([run for run in runs if run.status == FINISHED])
    return runs


def walk(folder: Path) -> Iterator[tuple[Path, str | None]]:
    """Each run's folder, even one that has lost its config, and each place that cannot be searched."""
    top, pending = folder.resolve(), [folder]
    visited: dict[Path, Path] = {}
    while pending:
        path = pending.pop()
        if (first := visited.setdefault(real := path.resolve(), path)) != path:
            yield path, f"the same folder as {first.relative_to(folder)}"
            continue
        if real in top.parents:
            yield path, "a link to a folder above this one, which was not followed"
            continue
        try:
            entries = sorted(os.scandir(path), key=lambda entry: entry.name, reverse=True)
        except OSError as error:
            yield path, explain(error)
            continue
        if any(entry.name in (CONFIG, SUMMARY) for entry in entries):
            yield path, None
        for entry in entries:
            if entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110  (it also takes a loop)
                yield Path(entry), "a broken link"
            elif entry.is_dir():
                pending.append(Path(entry))


def _read(folder: Path, metric: str) -> FoundRun:
    run = FoundRun(folder, "unfinished")
    try:
        run.config = RunConfig.read(folder)
        if (folder / SUMMARY).exists():
            summary = _read_summary(folder / SUMMARY)
            run.curve = _read_curve(folder / PROGRESS, summary, metric)
            run.summary, run.status = summary, FINISHED
        elif (folder / ERROR).exists():
            run.status = "failed: " + (folder / ERROR).read_text("utf-8").partition("\n")[0]
    except FloatingPointError as error:
        run.status = f"failed: {error}"
    except (ValueError, OSError) as error:
        run.status = explain(error) if run.config is None else f"damaged: {explain(error)}"
    return run


def _read_summary(path: Path) -> dict[str, Any]:
    summary = read_json(path)
    for name in ("steps", RETURN):
        if summary.get(name) is None:
            raise ValueError(f"{SUMMARY} has no {name}")
    for name in _NUMBERS:
        if not isinstance(value := summary.setdefault(name, None), int | float | None):
            raise ValueError(f"{SUMMARY} has {value!r} as {name}")
        # One episode has no standard error.
        if value is not None and name != "return_stderr" and not math.isfinite(value):
            raise FloatingPointError(f"its {name} is {value}")
    return summary


def _read_curve(path: Path, summary: dict[str, Any], metric: str) -> Curve:
    logged = {f"eval/{name}": name for name in (RETURN, UNDISCOUNTED)}
    if metric not in logged.values():
        logged[metric] = metric
    curve: Curve = {}
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader, steps = csv.reader(file), -1
        try:
            header = next(reader, [])
            places = {column: header.index(name) for name, column in logged.items() if name in header}
            for row in filter(None, reader):
                if len(row) != len(header):
                    raise ValueError(f"it has {len(row)} cells, but the header has {len(header)}")
                steps = int(row[header.index("steps")])
                if point := {column: float(row[place]) for column, place in places.items() if row[place]}:
                    curve.setdefault(steps, {}).update(point)
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{PROGRESS}, line {reader.line_num}: {error}") from None
    returns = {at: point[RETURN] for at, point in curve.items() if RETURN in point}
    for at, value in returns.items():
        if not math.isfinite(value):
            raise FloatingPointError(f"its return at step {at:,} is {value}")
    if (
        steps < summary["steps"]
        or not returns
        or not math.isclose(returns[max(returns)], summary[RETURN], rel_tol=1e-5)
    ):
        raise ValueError(f"{PROGRESS} does not end with the final evaluation, at step {summary['steps']:,}")
    return curve


def _separate_measurements(finished: list[FoundRun]) -> None:
    """Returns of another version of a built-in model, or another discount or horizon, get another panel."""
    models: dict[str, set[str]] = {}
    for run in finished:
        if run.config and run.config.built_in_model:
            models.setdefault(run.env, set()).add(run.config.built_in_model)
    for run in finished:
        if run.config and run.config.built_in_model and len(models.get(run.env, ())) > 1:
            run.env += f" #{run.config.built_in_model[:6]}"
    for name in ("discount", "horizon"):
        values: dict[str, set[Any]] = {}
        for run in finished:
            values.setdefault(run.env, set()).add(run.summary[name])
        for run in finished:
            if len(values[run.env]) > 1:
                run.env += f" {name}={run.summary[name]}"
