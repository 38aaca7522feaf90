"""What the agents without networks share: their env, their random streams and their file."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from agents.core.agent import TrackerAgent
from agents.core.envs import make_env
from agents.core.lookup import find_any_model
from agents.core.player import Player
from agents.core.spaces import NoEnv, Symbols, space_to_json
from agents.core.storage import read_arrays, write_arrays
from pomdp_gym._checks import whole_number

DEFAULT_GAMMA = 0.99


class DiscreteAgent(TrackerAgent):
    """An agent on one Gymnasium env, or its id, with discrete actions.

    Of the env's own model, if it has one, this reads only the discount, as the default of `gamma`.
    """

    FORMAT: ClassVar[int]
    KIND: ClassVar[str]  # what a message calls the agent
    ARGUMENTS: ClassVar[str]  # the key of the constructor's arguments in its file; it tells the kinds apart

    def __init__(
        self,
        env: gym.Env | str,
        seed: int | None,
        gamma: float | None,
        coder: Callable[[gym.Space], Any] = Symbols,
    ) -> None:
        self.env = make_env(env) if isinstance(env, str) else env
        if not isinstance(self.env, gym.Env):
            raise ValueError(f"env is a {type(env).__name__}; it should be one Gymnasium env, or its id")
        self._player = Player(self.env, coder)
        self.observation_space, self.action_space = self.env.observation_space, self.env.action_space
        self.needs_masks = self._player.has_masks
        if gamma is None:
            model = find_any_model(self.env)
            gamma = DEFAULT_GAMMA if model is None else model.discount
        self.gamma = float(gamma)
        self.seed: Any = np.random.SeedSequence().entropy
        if seed is not None:
            self.seed = whole_number("seed", seed, least=0)

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """All that learning changes, as arrays and JSON values."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    @abstractmethod
    def _content(self) -> dict[str, Any]:
        """What the agent's file holds beside its spaces and its state."""

    @classmethod
    @abstractmethod
    def _from_content(cls, env: gym.Env, content: dict[str, Any]) -> Any:
        """The agent that a file holds."""

    def save(self, path: str | Path) -> None:
        """Write the agent, but not its env, to exactly `path`."""
        content = {**self._content(), "spaces": _spaces(self.env), "state": self.state_dict()}
        content["needs_masks"] = self.needs_masks
        write_arrays(path, content, self.FORMAT, compress=True)

    @classmethod
    def load(cls, path: str | Path, env: gym.Env | str | None = None) -> Self:
        """Open a saved agent. Without `env` it can predict, but not learn."""
        content = read_arrays(path, cls.FORMAT)
        if not content.keys() >= {cls.ARGUMENTS, "spaces", "state"}:
            raise ValueError(f"{path} is not a saved {cls.KIND}")
        saved = NoEnv(content["spaces"])
        env = make_env(env) if isinstance(env, str) else env or saved
        if _spaces(env) != content["spaces"]:
            raise ValueError(
                f"the agent was saved with {saved.observation_space} observations and {saved.action_space} "
                f"actions; the env has {env.observation_space} and {env.action_space}"
            )
        agent = cls._from_content(env, content)
        if env is saved:
            agent.needs_masks = content.get("needs_masks", False)
        return agent

    def _stream(self, purpose: str, index: int = 0) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=(index, *purpose.encode()))


def _spaces(env: gym.Env) -> list:
    return [space_to_json(env.observation_space), space_to_json(env.action_space)]
