"""The agent that is inspected."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import gymnasium as gym
import numpy as np

from agents.analysis.inspection.recording import Recording, record
from agents.core.envs import for_evaluation, made_for, missing_normalization, normalized
from agents.core.evaluation import Evaluation, evaluate
from agents.core.lookup import default_horizon, find_model
from pomdp_gym.model import POMDP
from pomdp_gym.trackers import Tracker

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
    env: gym.Env  # to read spaces and the model from, and not to play
    seed: int

    @classmethod
    def evaluated(cls, agent: Any, env: Any, seed: int, horizon: int | None, title: str | None) -> Subject:
        make_plain = _maker(agent, env)

        def make() -> gym.Env:
            return normalized(made := make_plain(), missing_normalization(agent, made))

        with for_evaluation(make) as played:
            episodes = EPISODES if find_model(played) else MODEL_FREE_EPISODES
            horizon = default_horizon(played) if horizon is None else horizon
            result, greedy = (
                evaluate(agent, played, episodes, seed, flag, horizon=horizon) for flag in (False, True)
            )
        if title is None:
            spec = played.unwrapped.spec
            title = f"{spec.name}, {type(agent).__name__}" if spec else type(agent).__name__
        return cls(title, agent, make, result, greedy, played, seed)

    @property
    def model(self) -> POMDP | None:
        return find_model(self.env)

    @cached_property
    def tracker(self) -> Tracker | None:
        """None for an agent whose state is its own secret."""
        tracker = getattr(self.agent, "tracker", None)
        return tracker.for_env(self.env) if isinstance(tracker, Tracker) else None

    def record(self, steps: int, horizon: int, deterministic: bool, stream: int) -> Recording:
        """Enough episodes for about this many steps. Each `stream` has episodes of its own."""
        horizon = min(horizon, self.result.horizon or horizon)
        episodes = int(np.clip(steps // horizon, 8, MAX_EPISODES))
        return record(self.agent, self.make_env, episodes, horizon, 3 * self.seed + stream, deterministic)

    @property
    def why_no_model(self) -> str:
        return "This env's wrappers change its steps or rewards" if self.model else "This env has no model"


def _maker(agent: Any, env: Any) -> Callable[[], gym.Env]:
    if isinstance(env, str):
        return partial(made_for, agent, env)
    if callable(env):
        return env
    if not isinstance(env, gym.Env):
        raise ValueError(
            f"env is a {type(env).__name__}; give one Gymnasium env, its id, or a function for it"
        )
    try:
        deepcopy(env)
    except TypeError as error:
        raise ValueError(f"{env} cannot be copied ({error}); give a function that makes it") from error
    return partial(deepcopy, env)
