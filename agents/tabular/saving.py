"""The file of a saved agent: its arguments, its env's spaces and its state."""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from agents.core.spaces import NoEnv, space_to_json
from agents.core.storage import read_arrays, write_arrays
from agents.tabular.agent_state import AgentState, Controller, Window

FORMAT = 2  # 1 had the same content, under other names inside the .npz


def write_agent(
    path: str | Path, env: gym.Env, agent_state: AgentState, arguments: dict[str, Any], state: dict[str, Any]
) -> None:
    content = {"arguments": arguments, "spaces": _spaces(env), "state": state}
    if isinstance(agent_state, Window):
        content["window"] = vars(agent_state)
    elif isinstance(agent_state, Controller):
        content["controller"] = {name: np.asarray(table, int) for name, table in vars(agent_state).items()}
    write_arrays(path, content, FORMAT, compress=True)


def read_agent(path: str | Path, env: gym.Env | None) -> tuple[gym.Env, dict[str, Any], dict[str, Any]]:
    """The env to build the agent on, the other arguments, and the agent's state."""
    content = read_arrays(path, FORMAT)
    if not content.keys() >= {"arguments", "spaces", "state"}:
        raise ValueError(f"{path} is not a saved PASQL agent")
    arguments, saved = content["arguments"], NoEnv(content["spaces"])
    env = saved if env is None else env
    if "window" in content:
        arguments["agent_state"] = Window(**content["window"])
    elif "controller" in content:
        arguments["agent_state"] = Controller(**content["controller"])
    if _spaces(env) != content["spaces"]:
        raise ValueError(
            f"the agent was saved with {saved.observation_space} observations and {saved.action_space} "
            f"actions; the env has {env.observation_space} and {env.action_space}"
        )
    return env, arguments, content["state"]


def _spaces(env: gym.Env) -> list:
    return [space_to_json(env.observation_space), space_to_json(env.action_space)]
