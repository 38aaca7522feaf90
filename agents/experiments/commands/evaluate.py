"""The `evaluate` command."""

import json
from pathlib import Path

from agents.experiments.env_spec import parse_env_kwargs
from agents.experiments.runs.config import SUMMARY
from agents.experiments.runs.loading import load_run
from agents.experiments.storage import read_json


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
    from agents.experiments.runs.results import describe_result
    from agents.lookup import default_horizon

    agent, made = load_run(run, env, parse_env_kwargs(env_kwargs))
    summary = read_json(run / SUMMARY)
    if horizon is None:
        horizon = default_horizon(made) if env or env_kwargs else summary["horizon"]
    episodes = summary["episodes"] if episodes is None else episodes
    seed = summary["evaluation_seed"] if seed is None else seed
    result = evaluation.evaluate(agent, made, episodes, seed, deterministic, discount, horizon)
    print(json.dumps(describe_result(result), indent=2))
