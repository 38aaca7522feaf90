"""Open a finished run."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import packages_distributions
from os import PathLike
from pathlib import Path
from typing import Any

from agents.experiments.runs.config import MODEL, SUMMARY, RunConfig


def load_run(
    folder: str | PathLike[str], env: str | None = None, env_kwargs: Mapping[str, Any] | None = None
) -> tuple[Any, Any]:
    """Rebuild a finished run's agent on the CPU, from config.json and the weights. No code in the files runs.

    Returns the agent, and an env for `evaluate` that shows it what it saw in training, such as beliefs.
    That is the run's own env with `env_kwargs` changed or, if given, `env` with `env_kwargs` alone.
    """
    from agents.experiments.algorithms.learner import check_env, make_learner
    from pomdp_gym.registration import resolve

    folder = Path(folder)
    config = RunConfig.read(folder)
    if not (folder / SUMMARY).exists():
        raise ValueError(f"{folder} is not finished; its train command continues it")
    other = None if env is None else resolve(env)  # first, for it imports the module that the user named
    check_module(config.env, f"import it first or give --env {config.env}")
    learner = make_learner(replace(config, protocol=config.protocol | {"device": "cpu"}), folder / MODEL)
    learner.load(folder)
    own = learner.evaluation_env
    if other is None and not env_kwargs:
        return learner.agent, own
    env_id, kwargs = other or (config.env, learner.env_kwargs)
    kwargs = {**kwargs, **(env_kwargs or {})}
    check_env(env_id, kwargs)
    made = learner.make_env(env_id, kwargs)
    for name in ("observation_space", "action_space"):
        if getattr(made, name) != getattr(own, name):
            raise ValueError(
                f"the agent's {name} is {getattr(own, name)}, but this env's is {getattr(made, name)}"
            )
    own.close()
    return learner.agent, made


def check_module(env_id: str, remedy: str) -> None:
    """Making `module:id` imports the module, which could be a file that came with the run."""
    module = env_id.rpartition(":")[0]
    if not module or module in sys.modules:
        return
    if module.partition(".")[0] not in packages_distributions() or "__main__" in module:
        raise ValueError(
            f"this run's env comes from the module {module!r}, which is not an installed package; "
            f"if you trust it, {remedy}"
        )
