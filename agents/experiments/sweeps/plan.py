"""From flags and a sweep file to a list of runs."""

import itertools
import json
import warnings
from collections.abc import Iterator
from dataclasses import asdict, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from agents.core.settings import kinds, unknown
from agents.experiments.algorithms.table import algorithms, find_algorithm
from agents.experiments.options import Execution, Protocol, RunSelection, WindowSettings
from agents.experiments.recipe import EnvRecipe
from agents.experiments.runs.config import RunConfig
from agents.experiments.sweeps.folders import Placement, PlannedRun, stored_runs
from agents.experiments.sweeps.sweep_file import Given, check_size, merged, read_sweep
from agents.experiments.values import build, convert


def plan(flags: Given) -> tuple[list[PlannedRun], Execution]:
    """The distinct runs that the flags ask for. Early seeds come first, so a partial sweep is balanced."""
    flags = dict(flags)
    own = {
        name: kind for entry in algorithms().values() for name, kind in kinds(entry.settings_class).items()
    }
    agent_keys = {*own, *kinds(WindowSettings), "preset", "device"}  # which only some algorithms read
    run_kinds = own | kinds(WindowSettings) | kinds(RunSelection) | kinds(Protocol)
    run_keys = set(run_kinds)
    sweep, resume = flags.pop("sweep", None), flags.pop("resume", None)
    allowed = convert("allow_import", flags.pop("allow_import", ()), tuple[str, ...])
    for name in flags.keys() - run_keys - kinds(Execution).keys():
        raise unknown("setting", name, sorted(run_keys))
    if resume is not None:
        for name in sorted(flags.keys() & {*run_keys, "out"}) + ["sweep"] * (sweep is not None):
            raise ValueError(f"--resume takes each run's settings from its folder, so leave out {name}")
        execution = build(Execution, flags | {"out": resume})
        return stored_runs(execution.out, allowed), execution

    in_file = [{}] if sweep is None else read_sweep(convert("sweep", sweep, Path), run_keys)
    points = [_with_flags(point, flags, run_kinds) for point in in_file]
    selections, execution = [build(RunSelection, point) for point in points], build(Execution, points[0])
    check_size(sum(len(chosen.env) * len(chosen.algo) * chosen.n_seeds for chosen in selections))
    planner, placement = _Planner(), Placement(execution.out)
    runs = {
        run.folder: run
        for point, selection in zip(points, selections, strict=True)
        for config, path in planner.configs(point, selection)
        for run in placement.runs(config, path, range(selection.seed, selection.seed + selection.n_seeds))
    }
    _warn_of_unread(agent_keys & {name for point in points for name in point}, planner.read)
    return sorted(runs.values(), key=lambda run: run.config.seed), execution


def _with_flags(point: Given, flags: Given, known: dict[str, Any]) -> Given:
    tables = (name for name in flags.keys() & known if isinstance(point.get(name), dict))
    return (
        point
        | flags
        | {name: merged(point[name], convert(name, flags[name], known[name])) for name in tables}
    )


class _Planner:
    """Makes each env once, for its digests, and notes which settings each algorithm reads."""

    def __init__(self) -> None:
        self.read: dict[str, set[str]] = {}
        self._on_env: dict[str, tuple[RunConfig, Path | None]] = {}

    def configs(self, point: Given, selection: RunSelection) -> Iterator[tuple[RunConfig, Path | None]]:
        for env, algo in itertools.product(selection.env, selection.algo):
            agent = self._agent_fields(algo if ":" in algo else algo.lower(), point, selection)
            key = json.dumps([env, selection.env_kwargs, selection.wrappers])
            if key not in self._on_env:
                recipe = EnvRecipe.named(env, _unwatched(selection.env_kwargs), selection.wrappers)
                self._on_env[key] = RunConfig.on(recipe, **agent), recipe.path
            on_env, path = self._on_env[key]
            config = replace(on_env, **agent)
            entry = find_algorithm(config.algo)
            yield config.with_sources([*config.imports(), f"{entry.__module__}:{entry.__qualname__}"]), path

    def _agent_fields(self, algo: str, point: Given, selection: RunSelection) -> dict[str, Any]:
        """Those of a config. What the algorithm does not read stays at its default."""
        entry = find_algorithm(algo)
        given = entry.given_in(algo, point)
        read = entry.reads(algo, asdict(entry.make_settings(algo, selection.preset, given)))
        self.read[algo] = self.read.get(algo, set()) | read
        preset = selection.preset if "preset" in read else RunSelection.preset
        settings = entry.make_settings(algo, preset, {k: v for k, v in given.items() if k in read})
        protocol = build(Protocol, point)
        return {
            "algo": algo,
            "preset": preset,
            "protocol": asdict(protocol if "device" in read else replace(protocol, device=Protocol.device)),
            "settings": asdict(settings),
            "window": asdict(build(WindowSettings, point)) if "window_size" in read else None,
            "seed": selection.seed,
        }


def _unwatched(env_kwargs: dict[str, Any]) -> dict[str, Any]:
    """An env that draws for a human waits after every step, in each of its copies."""
    if env_kwargs.get("render_mode") != "human":
        return env_kwargs
    warnings.warn("render_mode=human is ignored in training; give it to evaluate instead", stacklevel=1)
    return {name: value for name, value in env_kwargs.items() if name != "render_mode"}


def _warn_of_unread(given: set[str], read: dict[str, set[str]]) -> None:
    known = set().union(*read.values())
    for name in sorted(given - known):
        nearest = get_close_matches(name, known, n=1, cutoff=0.7)
        hint = f"; did you mean {nearest[0]}?" if nearest else ""
        if "algo_kwargs" in known and not hint:
            hint = "; a class takes its keywords from algo_kwargs"
        warnings.warn(
            f"{name} is not read by {' or '.join(sorted(read))}, and is ignored{hint}", stacklevel=1
        )
