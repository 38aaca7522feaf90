"""From the command line's settings to an agent."""

import json
from dataclasses import asdict

import gymnasium as gym

from agents.tabular.agent_state import Window
from agents.tabular.pasql import PASQL, BehaviorSearch
from agents.tabular.settings import PASQLSettings


def build_pasql(env: gym.Env, settings: PASQLSettings, seed: int) -> PASQL:
    arguments = asdict(settings)
    size, include_actions = arguments.pop("window"), arguments.pop("include_actions")
    arguments["agent_state"] = None if size is None else Window(size, include_actions)
    arguments["behavior"] = None if settings.behavior is None else json.loads(settings.behavior)
    if arguments.pop("search"):
        return BehaviorSearch(env, seed=seed, **arguments)
    del arguments["trial_steps"]
    return PASQL(env, seed=seed, **arguments)
