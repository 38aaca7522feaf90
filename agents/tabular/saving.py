"""The file of a saved agent: a .npz of plain arrays, one of which is JSON text. Nothing is pickled."""

from __future__ import annotations

import json
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import gymnasium as gym
import numpy as np

from agents import tabular
from agents.tabular.agent_state import Controller, Window
from agents.tabular.spaces import space_from_json, space_to_json

if TYPE_CHECKING:
    from agents.tabular.pasql import PASQL

FORMAT = 1


class _NoEnv(gym.Env):
    """The spaces of an agent that was loaded without its env."""

    def __init__(self, spaces: list) -> None:
        self.observation_space, self.action_space = map(space_from_json, spaces)

    def reset(self, **_: Any) -> Any:
        raise ValueError("this agent was loaded without an env; to learn, use PASQL.load(path, env)")


def save_agent(agent: PASQL, arguments: dict[str, Any], path: str | Path) -> None:
    content = {"arguments": arguments, "spaces": _spaces(agent.env), "state": agent.state_dict()}
    if isinstance(agent.agent_state, Window):
        content["window"] = vars(agent.agent_state)
    elif isinstance(agent.agent_state, Controller):
        content["controller"] = {
            name: np.asarray(table, int) for name, table in vars(agent.agent_state).items()
        }
    _write(path, content)


def load_agent(path: str | Path, env: gym.Env | str | None) -> PASQL:
    content = _read(path)
    arguments, saved = content["arguments"], _NoEnv(content["spaces"])
    env = saved if env is None else gym.make(env) if isinstance(env, str) else env
    if "window" in content:
        arguments["agent_state"] = Window(**content["window"])
    elif "controller" in content:
        arguments["agent_state"] = Controller(**content["controller"])
    agent = (tabular.BehaviorSearch if "trial_steps" in arguments else tabular.PASQL)(env, **arguments)
    if _spaces(env) != content["spaces"]:
        raise ValueError(
            f"the agent was saved with {saved.observation_space} observations and {saved.action_space} "
            f"actions; the env has {env.observation_space} and {env.action_space}"
        )
    agent.load_state_dict(content["state"])
    return agent


def _spaces(env: gym.Env) -> list:
    return [space_to_json(env.observation_space), space_to_json(env.action_space)]


def _write(path: str | Path, content: dict[str, Any]) -> None:
    """Store nested dicts of arrays and JSON values. The JSON has {"array": name} in each array's place."""
    arrays: dict[str, Any] = {}

    def set_aside(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := str(len(arrays))] = value
        return {"array": name}

    text = json.dumps({"format": FORMAT, **content}, default=set_aside)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("wb") as file:  # given a name, numpy would add a suffix
        np.savez_compressed(file, pasql=text, **arrays)


def _read(path: str | Path) -> dict[str, Any]:
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
            content = json.loads(
                str(stored["pasql"]), object_hook=lambda d: stored[d["array"]] if "array" in d else d
            )
    except (BadZipFile, KeyError, ValueError, zlib.error) as error:
        raise ValueError(f"{path} is not a saved PASQL agent, or is damaged: {error}") from None
    if content["format"] != FORMAT:
        raise ValueError(
            f"{path} has format {content['format']}, and this version reads {FORMAT}; upgrade it"
        )
    return content
