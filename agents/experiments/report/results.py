"""From run folders to two frames: a row for each run, and a row for each evaluation."""

import csv
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from agents.experiments.errors import explain
from agents.experiments.runs.config import CONFIG, ERROR, MODEL, PROGRESS, SUMMARY, RunConfig, digest
from agents.experiments.runs.loading import check_module
from agents.experiments.storage import read_json, write_text

RUNS, CURVES = "runs.csv", "curves.csv"
FINISHED = "finished"
MAX_LABEL_SETTINGS = 4
_MEASURES = ["steps", "seconds", "return_mean", "return_stderr", "undiscounted_return_mean"]
_RUN_COLUMNS = ["env", "method", "seed", *_MEASURES, "random_return", "planner_return", "status", "folder"]
_CURVE_COLUMNS = ["env", "method", "seed", "steps", "return_mean"]


class _Run(NamedTuple):
    folder: Path
    config: RunConfig
    summary: dict[str, Any]
    curve: list[tuple[int, float]]
    status: str


def run_folders(folder: Path) -> Iterator[Path]:
    """Every folder with a run's files, even one that has lost its config."""
    yield from sorted({path.parent for name in (CONFIG, SUMMARY) for path in folder.rglob(name)})


def collect(folder: Path, planner_iterations: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A run that is unfinished or cannot be read still gets a row, with the reason as its status."""
    found: dict[Path, _Run] = {}
    rows: list[dict[str, Any]] = []
    points = []
    for path in run_folders(folder):
        try:
            run = _read_run(path, RunConfig.read(path))
            if (first := found.setdefault(run.config.folder, run)) is not run:
                if first.status != FINISHED:
                    found[run.config.folder], run, first = run, first, run
                path = run.folder
                raise ValueError(f"a second copy of {first.folder.relative_to(folder)}")
        except (ValueError, OSError) as error:
            rows.append({"status": explain(error), "folder": path.relative_to(folder).as_posix()})
    if not any(run.status == FINISHED for run in found.values()):
        reasons = [row["status"] for row in rows] + [run.status for run in found.values()]
        detail = f"; of the {len(reasons)} that it has, the first: {reasons[0]}" if reasons else ""
        raise ValueError(f"{folder} holds no finished run{detail}")
    for env, runs in _by_env(list(found.values())).items():
        references = _references(env, runs, planner_iterations)
        for run, method in zip(runs, _method_labels([run.config for run in runs]), strict=True):
            where = run.folder.relative_to(folder).as_posix()
            key = {"env": env, "method": method, "seed": run.config.seed}
            rows.append({**run.summary, **key, **references, "status": run.status, "folder": where})
            points += [(*key.values(), *point) for point in run.curve]
    table = pd.DataFrame(rows, columns=_RUN_COLUMNS).sort_values(["env", "method", "seed"])
    return table, pd.DataFrame(points, columns=_CURVE_COLUMNS).sort_values(_CURVE_COLUMNS[:4])


def write(out: Path, runs: pd.DataFrame, curves: pd.DataFrame) -> None:
    write_csv(out / RUNS, runs.astype({"seed": "Int64", "steps": "Int64"}))
    write_csv(out / CURVES, curves, float_format="%.6g")


def read(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    return _read_csv(folder / RUNS, _RUN_COLUMNS), _read_csv(folder / CURVES, _CURVE_COLUMNS)


def write_csv(path: Path, frame: pd.DataFrame, float_format: str | None = None) -> None:
    """A spreadsheet would run text that starts like a formula, so such text gets a quote mark first."""
    safe = frame.map(lambda cell: re.sub(r"^(?=[=+\-@\t\r])", "'", cell) if isinstance(cell, str) else cell)
    write_text(
        path, safe.astype(frame.dtypes).to_csv(index=False, float_format=float_format, lineterminator="\n")
    )


def _read_csv(path: Path, columns: list[str]) -> pd.DataFrame:
    text = dict.fromkeys(("env", "method", "status", "folder"), str)
    try:
        return pd.read_csv(
            path,
            usecols=columns,
            dtype=text,
            keep_default_na=False,
            na_values=[""],
            float_precision="round_trip",
        )
    except ValueError as error:
        raise ValueError(f"{path} is not a report's file: {error}") from error


def _read_run(folder: Path, config: RunConfig) -> _Run:
    if not (folder / SUMMARY).exists():
        failure = (folder / ERROR).read_text("utf-8").partition("\n")[0] if (folder / ERROR).exists() else ""
        return _Run(folder, config, {}, [], f"failed: {failure}" if failure else "unfinished")
    summary = read_json(folder / SUMMARY)
    try:
        with (folder / PROGRESS).open(newline="", encoding="utf-8-sig") as file:
            rows = [row for row in csv.DictReader(file) if row["eval/return_mean"]]
        curve = [(int(row["steps"]), float(row["eval/return_mean"])) for row in rows]
        measures = {name: float(summary[name]) for name in _MEASURES}
        return _Run(folder, config, {**measures, "horizon": summary["horizon"]}, curve, FINISHED)
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise ValueError(f"{SUMMARY} or {PROGRESS} is damaged: {error!r}") from error


def _by_env(runs: list[_Run]) -> dict[str, list[_Run]]:
    """Runs whose returns can be compared, under a name for their env. Namesakes get a digest too."""
    names: dict[str, dict[str, list[_Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        config = run.config
        given = config.env_kwargs | ({"horizon": h} if (h := config.protocol.get("horizon")) else {})
        identity = json.dumps([config.env, config.model_file, given], sort_keys=True)
        names[" ".join([config.env_name, *_words(given)])][digest(identity.encode())[:6]].append(run)
    return {
        name if len(variants) == 1 else f"{name} #{tag}": members
        for name, variants in names.items()
        for tag, members in variants.items()
    }


def _method_labels(configs: list[RunConfig]) -> list[str]:
    """The algorithm and its preset, then the settings that tell its runs on this env apart."""
    rivals: dict[tuple[str, str], dict[str, dict[str, Any]]] = defaultdict(dict)
    for config in configs:
        rivals[config.algo, config.preset][config.settings_hash] = config.all_settings()
    labels = {}
    for (algo, preset), variants in rivals.items():
        names = {name for settings in variants.values() for name in settings}
        counts = {name: Counter(repr(s.get(name, ...)) for s in variants.values()) for name in names}
        varied = [name for name in names if len(counts[name]) > 1]
        for settings_hash, settings in variants.items():
            shown = {name: settings[name] for name in varied if name in settings}
            if len(varied) > 2:  # in an ablation, what most runs share goes without saying
                shown = {k: v for k, v in shown.items() if 2 * counts[k][repr(v)] <= len(variants)}
            detail = _words(shown) if len(shown) <= MAX_LABEL_SETTINGS else [f"#{settings_hash}"]
            labels[settings_hash] = " ".join(
                [algo, *([] if preset == "default" else [f"({preset})"]), *detail]
            )
    return [labels[config.settings_hash] for config in configs]


def _words(settings: dict[str, Any]) -> list[str]:
    """key=value words. A long value, such as a map or a behavior, stands as its digest."""
    texts = {name: " ".join(str(value).split()) for name, value in sorted(settings.items())}
    return [
        f"{k}={v if len(v) <= 32 else '#' + digest(str(settings[k]).encode())[:6]}" for k, v in texts.items()
    ]


def _references(env: str, runs: list[_Run], iterations: int) -> dict[str, float]:
    """The random policy's and the planner's returns, as far as this env has them."""
    from agents.planning import random_return, reference_returns
    from pomdp_gym.registration import DOMAINS, make_model, resolve

    found: dict[str, float] = {}
    if (run := next((run for run in runs if run.status == FINISHED), None)) is None:
        return found
    try:
        check_module(run.config.env, f"give --env {run.config.env}")
        if resolve(run.config.env)[0].rpartition(":")[2] in DOMAINS:
            model = make_model(run.config.env, **run.config.make_kwargs(run.folder / MODEL))
            found["random_return"] = random_return(model, run.summary["horizon"])
            print(f"Planning in {env}, for its reference line", file=sys.stderr)
            found["planner_return"] = reference_returns(
                model, run.summary["horizon"], iterations=iterations
            ).planner
    except (ValueError, OSError) as error:
        print(f"{env} has no planner's return: {explain(error)}", file=sys.stderr)
    return found
