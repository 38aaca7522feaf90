"""Open a trained run."""

import warnings
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from agents.core.lookup import find_model
from agents.experiments.recipe import EnvRecipe
from agents.experiments.runs.checkpoint import Checkpoint
from agents.experiments.runs.config import SUMMARY, RunConfig
from agents.experiments.runs.upgrade import as_evaluated
from agents.experiments.storage import read_json
from agents.predictive.upgrade import warn_of_lookahead


def load_run(
    folder: str | PathLike[str],
    env: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    allow_import: Collection[str] = (),
    single_env: bool = False,
) -> tuple[Any, Any]:
    """Rebuild a run's trained agent on the CPU, from config.json and the weights. No code in the files runs.

    Returns the agent, and an env for `evaluate` that shows it what it saw in training, such as beliefs.
    That is the run's own env with `env_kwargs` changed or, if given, `env` with `env_kwargs` alone. Either
    has the run's wrappers. `allow_import` names modules that the run may import though none is installed.
    A deep agent's env is a `VecEnv`, unless `single_env` asks for one Gymnasium env.
    """
    folder = Path(folder).expanduser()
    config = RunConfig.read(folder)
    finished = (folder / SUMMARY).exists()
    if not (finished or Checkpoint.read(folder).trained):
        raise ValueError(f"{folder} is not finished; its train command continues it")
    allowed = [allow_import] if isinstance(allow_import, str) else [*allow_import]
    other = None if env is None else EnvRecipe.named(env, dict(env_kwargs or {}), config.wrappers)
    config.check_imports([*allowed, env] if env and ":" in env else allowed)
    algorithm = replace(config, protocol=config.protocol | {"device": "cpu"}).build(config.model_path(folder))
    algorithm.load(folder)
    warn_of_lookahead(config.settings.get("algo_kwargs", config.settings))
    if changed := config.changed_sources(config.model_path(folder)):
        warnings.warn(f"{' and '.join(changed)} changed after {folder} was trained", stacklevel=2)
    make = algorithm.single_env if single_env else algorithm.evaluation_env
    own = make(algorithm.env)
    if other is None and not env_kwargs:
        return algorithm.agent, as_evaluated(own, read_json(folder / SUMMARY)) if finished else own
    other = other or replace(algorithm.env, kwargs={**algorithm.env.kwargs, **(env_kwargs or {})})
    made = make(other)
    for name in ("observation_space", "action_space"):
        if getattr(made, name) != getattr(own, name):
            raise ValueError(
                f"the agent's {name} is {getattr(own, name)}, but this env's is {getattr(made, name)}"
            )
    own.close()
    _check_order(algorithm.env, other)
    return algorithm.agent, made


def _check_order(trained_on: EnvRecipe, other: EnvRecipe) -> None:
    """An agent knows only numbers, so the same names in another order would silently mislead it."""
    with closing(trained_on.make()) as first, closing(other.make()) as second:
        known, given = find_model(first), find_model(second)
    if known is None or given is None:
        return
    for kind in ("action", "observation"):
        expected, found = getattr(known, f"{kind}_names"), getattr(given, f"{kind}_names")
        if expected != found and set(expected) == set(found):
            moved = next(i for i, name in enumerate(expected) if name != found[i])
            raise ValueError(
                f"this env has the agent's {kind}s in another order: its {kind} {moved} is "
                f"{found[moved]!r}, where the agent's is {expected[moved]!r}"
            )
