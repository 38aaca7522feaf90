"""Trained agents, evaluated again: on their own env, or on a changed one."""

import math
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from agents.core.evaluation import evaluate
from agents.core.lookup import default_horizon
from agents.experiments.errors import explain
from agents.experiments.recipe import EnvRecipe
from agents.experiments.report.folders import FoundRun, find_runs
from agents.experiments.report.references import exact_model, reference_columns
from agents.experiments.report.results import FINISHED, REFERENCES
from agents.experiments.runs.config import SUMMARY, RunConfig
from agents.experiments.runs.loading import load_run
from agents.experiments.runs.results import describe_result, evaluation_seed
from agents.experiments.storage import read_json
from agents.planning import ReferenceReturns

_MEASURES = ["return_mean", "return_stderr", "undiscounted_return_mean", "discount", "horizon", "episodes"]
_COLUMNS = ["env", "method", "seed", "parameter", "value", *_MEASURES, "blind_return", "planner_return"]
_COLUMNS += ["as_trained", "status", "folder", "score", "place", "style"]


@dataclass(frozen=True)
class Reevaluation:
    """The `evaluate` command's flags. What is None is taken from the run."""

    env: str | None
    env_kwargs: dict[str, Any]
    episodes: int | None
    seed: int | None
    deterministic: bool
    discount: float | None
    horizon: int | None
    allow_import: tuple[str, ...]

    def of(self, folder: Path) -> dict[str, Any]:
        """One run's result, as JSON values."""
        agent, env = load_run(folder, self.env, self.env_kwargs, self.allow_import)
        config = RunConfig.read(folder)
        # An agent whose final evaluation failed has no summary.
        own = {**config.protocol, "evaluation_seed": evaluation_seed(config.seed, config.protocol["steps"])}
        own |= read_json(folder / SUMMARY) if (folder / SUMMARY).exists() else {}
        horizon = self.horizon if self.horizon is not None or self.env or self.env_kwargs else own["horizon"]
        episodes = own["episodes"] if self.episodes is None else self.episodes
        seed = own["evaluation_seed"] if self.seed is None else self.seed
        try:
            horizon = default_horizon(env) if horizon is None else horizon
            return describe_result(
                evaluate(agent, env, episodes, seed, self.deterministic, self.discount, horizon)
            )
        finally:
            env.close()

    def dropped(self, config: RunConfig) -> str:
        """A sentence on the run's parameters that this evaluation goes without, if there are any."""
        lost = {k: v for k, v in config.env_kwargs.items() if self.env and k not in self.env_kwargs}
        words = [f"{name}={value}" for name, value in lost.items()]
        if (self.env or self.env_kwargs) and self.horizon is None and config.protocol.get("horizon"):
            words.append(f"--horizon {config.protocol['horizon']}")
        return (
            f"the changed env drops the run's {' '.join(words)}; give them again to keep them"
            if words
            else ""
        )

    def recipe(self, config: RunConfig, folder: Path) -> EnvRecipe:
        config.check_env_imports([*self.allow_import, *([self.env] if self.env and ":" in self.env else [])])
        if self.env:
            return EnvRecipe.named(self.env, self.env_kwargs, config.wrappers)
        own = config.recipe(config.model_path(folder))
        return replace(own, kwargs=own.kwargs | self.env_kwargs)


def evaluate_all(
    folder: Path, how: Reevaluation, parameter: str, values: list[Any], iterations: int
) -> pd.DataFrame:
    """A row for each run and value. A run that cannot be evaluated gets the reason as its status."""
    runs = find_runs(folder)
    variants = [
        replace(how, env_kwargs=how.env_kwargs | ({parameter: v} if parameter else {})) for v in values
    ]
    finished = [run for run in runs if run.status == FINISHED]
    for variant in variants:
        _check(variant, list({run.env: run for run in finished}.values()))
    for warning in {variants[0].dropped(run.config) for run in finished if run.config} - {""}:
        print(f"warning: {warning}", file=sys.stderr)
    rows = [_key(run, folder) | {"value": "", "status": run.status} for run in runs if run.status != FINISHED]
    lines: dict[tuple, dict[str, Any]] = {}
    work = [(run, place) for run in finished for place in range(len(values))]
    for run, place in tqdm(work, desc="Evaluating", disable=None, leave=False):
        row = _key(run, folder) | {
            "parameter": parameter,
            "value": str(values[place]) if parameter else "",
            "place": place,
        }
        try:
            result = variants[place].of(run.folder)
        except (ValueError, OSError, FloatingPointError) as error:
            rows.append(row | {"status": explain(error)})
            continue
        if (run.env, place) not in lines:
            lines[run.env, place] = _lines(run, variants[place], result, iterations)
        row |= result | lines[run.env, place]
        rows.append(row | {"score": _score(row), "status": FINISHED})
    if not lines:
        raise ValueError(f"no run could be evaluated; {rows[-1]['folder']}: {rows[-1]['status']}")
    return pd.DataFrame(rows, columns=_COLUMNS).sort_values(["env", "method", "place", "seed"])


def _score(row: dict[str, Any]) -> float:
    """From the blind baseline to the planner, so that a task which merely pays less does not lower it."""
    random, blind, planner, stderr = (row.get(name, math.nan) for name in REFERENCES)
    return ReferenceReturns(random, planner, stderr, blind).blind_score(row["return_mean"])


def _key(run: FoundRun, folder: Path) -> dict[str, Any]:
    where = run.folder.relative_to(folder).as_posix()
    return {"env": run.env, "method": run.method, "seed": run.config and run.config.seed, "folder": where}


def _check(how: Reevaluation, examples: list[FoundRun]) -> None:
    """Refuse, before any work, parameters that no run's env takes."""
    errors = []
    for run in examples:
        assert run.config is not None
        try:
            return how.recipe(run.config, run.folder).make().close()
        except ValueError as error:
            errors.append(error)
    raise errors[0]


def _lines(run: FoundRun, how: Reevaluation, result: dict[str, Any], iterations: int) -> dict[str, Any]:
    assert run.config is not None
    title = " ".join([how.env or run.config.env_name, *(f"{k}={v}" for k, v in how.env_kwargs.items())])
    try:
        model = exact_model(how.recipe(run.config, run.folder))
        own = exact_model(run.config.recipe(run.config.model_path(run.folder)))
    except ValueError as error:
        print(f"{title} has no planner's return: {explain(error)}", file=sys.stderr)
        return {}
    if model is None:
        return {}
    same = own is not None and (own.digest, run.summary["horizon"]) == (model.digest, result["horizon"])
    return {
        "as_trained": int(same),
        **reference_columns(title, model, result["horizon"], result["discount"], iterations),
    }
