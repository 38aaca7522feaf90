"""PASQL, as a run sees it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym

from agents.experiments.algorithms.learner import Learner
from agents.experiments.runs.config import RunConfig
from agents.experiments.storage import replacing
from agents.tabular import PASQL
from agents.tabular.build import build_pasql

AGENT, ITERATES = "agent.npz", "iterates.png"
PIECES = 200
# Steps between two pauses, at most: a fraction of a second in the compiled loop, and in the Gym-API one.
LONGEST_PIECE = {True: 2_000_000, False: 10_000}


class TabularLearner(Learner):
    def __init__(self, config: RunConfig, env_kwargs: dict[str, Any]) -> None:
        super().__init__(config, env_kwargs)
        self.evaluation_env = self.make_env(config.env, env_kwargs)
        self.agent = build_pasql(self.make_env(config.env, env_kwargs), self.settings, config.seed)
        self.exact = self.agent.compiled

    def make_env(self, env_id: str, env_kwargs: dict[str, Any]) -> gym.Env:
        return gym.make(env_id, **env_kwargs)

    def learn(self, pause: Callable[[], None]) -> None:
        piece = min(-(-self.protocol.steps // PIECES), LONGEST_PIECE[self.agent.compiled])
        while (left := self.protocol.steps - self.agent.num_timesteps) > 0:
            pause()
            self.agent.learn(min(piece, left))

    def metrics(self) -> dict[str, float]:
        value = self.agent.training_return
        return {} if value is None else {"rollout/return_mean": value}

    def state_dict(self) -> dict[str, Any]:
        return self.agent.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(state)

    def save(self, folder: Path) -> None:
        with replacing(folder / AGENT) as path:
            self.agent.save(path)
        with replacing(folder / ITERATES) as path:
            self.agent.plot_iterates(path)

    def load(self, folder: Path) -> None:
        self.agent = PASQL.load(folder / AGENT, self.agent.env)
