"""The agent that is inspected."""

from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from agents.core.envs import for_evaluation
from agents.core.evaluation import Evaluation, evaluate
from agents.core.lookup import default_horizon, find_model
from agents.experiments.inspection.recording import Recording, record
from agents.experiments.report.labels import run_labels
from agents.experiments.runs.config import RunConfig
from agents.experiments.runs.loading import load_run
from pomdp_gym.domains.grid import Layout
from pomdp_gym.model import POMDP
from pomdp_gym.registration import DOMAINS, build

MAX_EPISODES = 2000  # that are recorded
EPISODES, MODEL_FREE_EPISODES = 2000, 100  # of an evaluation; other projects' envs are slower


@dataclass(frozen=True)
class Subject:
    """An agent, with its env and the result of its evaluation there."""

    title: str
    agent: Any
    make_env: Callable[[], gym.Env]
    result: Evaluation
    greedy: Evaluation  # with its likeliest actions
    model: POMDP | None
    layout: Layout | None
    seed: int

    def record(self, steps: int, horizon: int, deterministic: bool, stream: int) -> Recording:
        """Enough episodes for about this many steps. Each `stream` has episodes of its own."""
        horizon = min(horizon, self.result.horizon or horizon)
        episodes = int(np.clip(steps // horizon, 8, MAX_EPISODES))
        return record(self.agent, self.make_env, episodes, horizon, 3 * self.seed + stream, deterministic)

    @property
    def why_no_model(self) -> str:
        return "This env's wrappers change its steps or rewards" if self.model else "This env has no model"


def open_subject(
    folder: Path, env_kwargs: dict[str, Any], allow_import: Collection[str], seed: int
) -> Subject:
    agent, env = load_run(folder, None, env_kwargs, allow_import, single_env=True)
    config = RunConfig.read(folder)
    config = replace(config, env_kwargs=config.env_kwargs | env_kwargs)
    ((env_label, method),) = run_labels([config])
    model, horizon = find_model(env), config.protocol.get("horizon") or default_horizon(env)
    make, episodes = partial(deepcopy, env), EPISODES if model else MODEL_FREE_EPISODES
    try:
        played = for_evaluation(make)
    except TypeError as error:
        raise ValueError(f"{config.env} cannot be copied, which inspect needs: {error}") from error
    with played:
        result, greedy = (
            evaluate(agent, played, episodes, seed, flag, horizon=horizon) for flag in (False, True)
        )
    title = f"{env_label}, {method}, seed {config.seed}"
    return Subject(title, agent, make, result, greedy, model, _layout(config), seed)


def _layout(config: RunConfig) -> Layout | None:
    if config.model_file or (env_id := config.env.rpartition(":")[2]) not in DOMAINS:
        return None
    of_the_env = ("max_episode_steps", "render_mode", "disable_env_checker")
    return build(env_id, **{k: v for k, v in config.env_kwargs.items() if k not in of_the_env})[1]
