"""Open a finished run: `load_run`, and the `evaluate` command."""

import json
import sys
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import packages_distributions
from os import PathLike
from pathlib import Path
from typing import Any

from agents.experiments.config import MODEL, SUMMARY, RunConfig
from agents.experiments.env_spec import parse_env_kwargs
from agents.experiments.storage import read_json


def load_run(
    folder: str | PathLike[str], env: str | None = None, env_kwargs: Mapping[str, Any] | None = None
) -> tuple[Any, Any]:
    """Rebuild a finished run's agent on the CPU, from config.json and the weights. No code in the files runs.

    Returns the agent, and an env for `evaluate` that shows it what it saw in training, such as beliefs.
    That is the run's own env with `env_kwargs` changed or, if given, `env` with `env_kwargs` alone.
    """
    from agents.experiments.learner import check_env, make_learner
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


def evaluate(
    run: Path,
    /,
    env: str | None = None,
    env_kwargs: tuple[str, ...] = (),
    episodes: int | None = None,
    seed: int | None = None,
    deterministic: bool = False,
    discount: float | None = None,
    horizon: int | None = None,
) -> None:
    """Evaluate a finished run's agent, and print the result as JSON. With no flags it repeats the run's own.

    Args:
        run: The run's folder, OUT/env/algo/settings-hash/seed.
        env: Another env, with the same observations and actions.
        env_kwargs: The env's parameters to change, such as `max_episode_steps=200`.
        episodes: How many episodes. None: as many as in the run's final evaluation.
        seed: The seed of the episodes. None: that of the run's final evaluation.
        deterministic: Take the likeliest action instead of sampling one.
        discount: The discount of the return. None: the model's, or 1 without a model.
        horizon: Steps after which an episode is cut. None: the run's, or this env's if the env is changed.
    """
    from agents import evaluation
    from agents.experiments.learner import default_horizon
    from agents.experiments.run import describe_result

    agent, made = load_run(run, env, parse_env_kwargs(env_kwargs))
    summary = read_json(run / SUMMARY)
    if horizon is None:
        horizon = default_horizon(made) if env or env_kwargs else summary["horizon"]
    episodes = summary["episodes"] if episodes is None else episodes
    seed = summary["evaluation_seed"] if seed is None else seed
    result = evaluation.evaluate(agent, made, episodes, seed, deterministic, discount, horizon)
    print(json.dumps(describe_result(result), indent=2))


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
