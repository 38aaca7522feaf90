"""From flags and a sweep file to a list of runs."""

import itertools
import json
import math
import tomllib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from agents.experiments.env_spec import parse_env_kwargs
from agents.experiments.options import (
    ALGORITHMS,
    MAX_RUNS,
    Execution,
    Protocol,
    Selection,
    Window,
    setting_names,
    settings_class,
)
from agents.experiments.runs.config import RunConfig, digest
from agents.experiments.values import convert, kinds, unknown
from agents.predictive.settings import for_algorithm

Given = dict[str, Any]
_AGENT_KEYS = {name for algo in ALGORITHMS for name in setting_names(algo)}
_RUN_KEYS = {*kinds(Selection), *kinds(Protocol), *_AGENT_KEYS}


@dataclass(frozen=True)
class PlannedRun:
    config: RunConfig
    model_path: Path | None


def plan(flags: Given) -> tuple[list[PlannedRun], Execution]:
    """The distinct runs that the flags ask for. Early seeds come first, so a partial sweep is balanced."""
    flags = dict(flags)
    sweep = flags.pop("sweep", None)
    points = [point | flags for point in (_read_sweep(Path(sweep)) if sweep is not None else [{}])]
    selections = [_build(Selection, _with_lists(point)) for point in points]
    _check_size(sum(len(chosen.env) * len(chosen.algo) * chosen.n_seeds for chosen in selections))
    runs = {
        run.config.folder: run
        for point, selection in zip(points, selections, strict=True)
        for run in _runs(point, selection)
    }
    algos = sorted({run.config.algo for run in runs.values()})
    unused = _AGENT_KEYS.difference(*map(setting_names, algos))
    for name in sorted(unused & {name for point in points for name in point}):
        nearest = get_close_matches(name, _AGENT_KEYS - unused, n=1, cutoff=0.7)
        hint = f"; did you mean {nearest[0]}?" if nearest else ""
        raise ValueError(f"{name} is not a setting of {' or '.join(algos)}{hint}")
    return sorted(runs.values(), key=lambda run: run.config.seed), _build(Execution, points[0])


def _runs(point: Given, selection: Selection) -> Iterator[PlannedRun]:
    protocol = asdict(_build(Protocol, point))
    given_kwargs = point.get("env_kwargs")
    if not isinstance(given_kwargs, dict):
        given_kwargs = parse_env_kwargs(selection.env_kwargs)
    for env, algo in itertools.product(selection.env, map(str.lower, selection.algo)):
        if algo not in ALGORITHMS:
            raise unknown("algorithm", algo, ALGORITHMS)
        preset = "default" if algo == "pasql" else selection.preset
        given = _converted(settings_class(algo), point)
        settings = settings_class(algo)(**given) if algo == "pasql" else for_algorithm(algo, preset, **given)
        window = asdict(_build(Window, point)) if algo.startswith("window") else None
        env_id, kwargs, path = _resolve_env(env, given_kwargs)
        model_file = None if path is None else {"name": path.name, "sha256": digest(path.read_bytes())}
        config = RunConfig(
            env_id, kwargs, model_file, algo, preset, protocol, asdict(settings), window, selection.seed
        )
        for seed in range(selection.seed, selection.seed + selection.n_seeds):
            yield PlannedRun(replace(config, seed=seed), path)


def _resolve_env(env: str, given_kwargs: Given) -> tuple[str, Given, Path | None]:
    """The id, its arguments as config.json will hold them, and the path of its .pomdp file."""
    from pomdp_gym.registration import FILE_ID, resolve

    env_id, kwargs = resolve(env)
    env_id, kwargs = (
        env_id.removeprefix("pomdp_gym:"),
        json.loads(json.dumps(kwargs | given_kwargs, default=str)),
    )
    has_file = env_id == FILE_ID and "path" in kwargs
    return env_id, kwargs, Path(str(kwargs.pop("path"))).absolute() if has_file else None


def _converted(options: type, point: Given) -> Given:
    return {name: convert(name, point[name], kind) for name, kind in kinds(options).items() if name in point}


def _build(options: Any, point: Given) -> Any:
    return options(**_converted(options, point))


def _with_lists(point: Given) -> Given:
    """A sweep file may give one name for a list of names, and a table for the env's key=value words."""
    listed = {name: [point[name]] for name in ("env", "algo") if isinstance(point.get(name), str)}
    return point | listed | ({"env_kwargs": ()} if isinstance(point.get("env_kwargs"), dict) else {})


def _check_size(count: int) -> None:
    if count > MAX_RUNS:
        raise ValueError(f"this sweep has {count:,} runs or more; the limit is {MAX_RUNS:,}")


def _read_sweep(path: Path) -> list[Given]:
    """Every point of a sweep file's grids."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        top = _table(document, {*_RUN_KEYS, *kinds(Execution), "grid", "group"})
        groups = top.pop("group", [{}])
        if not (isinstance(groups, list) and groups):
            raise ValueError("write each group as [[group]], with double brackets")
        points: list[Given] = []
        for group in groups:
            axes = _axes(top) | _axes(_table(group, {*_RUN_KEYS, "grid"}))
            _check_size(len(points) + math.prod(map(len, axes.values())))
            points += [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    return [
        point | {"env": _beside(point["env"], path.parent)} if "env" in point else point for point in points
    ]


def _axes(table: Given) -> dict[str, list[Any]]:
    """The values that each setting of one table takes: one, or its list in the table's grid."""
    grid = _table(table.get("grid", {}), _RUN_KEYS)
    for name, values in grid.items():
        if not (isinstance(values, list) and values):
            raise ValueError(f"{name} is {values!r} in a grid; it should be a list of the values to try")
        if name in table:
            raise ValueError(f"{name} is given both alone and in the grid")
    return {name: [value] for name, value in table.items() if name != "grid"} | grid


def _table(table: Any, keys: set[str]) -> Given:
    if not isinstance(table, dict):
        raise ValueError(f"found {table!r} where a table of settings should be")
    checked = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in kinds(Execution) and name not in keys:
            raise ValueError(f"{key} holds for the whole sweep; move it above the first table")
        if name not in keys:
            raise unknown("key", key, sorted(keys))
        if name in checked:
            raise ValueError(f"{name} is given twice")
        checked[name] = value
    return checked


def _beside(env: Any, folder: Path) -> Any:
    """A sweep file's .pomdp paths start from the file's own folder."""
    if isinstance(env, list):
        return [_beside(name, folder) for name in env]
    return str(folder / Path(env).expanduser()) if str(env).lower().endswith(".pomdp") else env
