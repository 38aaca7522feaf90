"""PASQL, as a run sees it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agents.experiments.algorithms.base import Algorithm
from agents.tabular.settings import PASQLSettings

AGENT, ITERATES = "agent.npz", "iterates.png"
# Steps between two pauses, at most: a fraction of a second in the compiled loop, and in the Gym-API one.
LONGEST_PIECE = {True: 2_000_000, False: 10_000}


class PASQLAlgorithm(Algorithm):
    settings_class = PASQLSettings

    @classmethod
    def reads(cls, name: str, settings: Mapping[str, Any]) -> set[str]:
        matters = {
            "trial_steps": settings["search"],
            "include_actions": settings["window"] is not None,
            "step_exponent": settings["step_size"] is None,
        }
        return {setting for setting in super().reads(name, settings) if matters.get(setting, True)}

    def build(self) -> Any:
        from agents.tabular.build import build_pasql

        agent = build_pasql(self.env.make(), self.settings, self.seed)
        self.exact = agent.compiled
        return agent

    def steps_between_pauses(self) -> int:
        return min(super().steps_between_pauses(), LONGEST_PIECE[self.agent.compiled])

    def metrics(self) -> dict[str, float]:
        value = self.agent.training_return
        return {} if value is None else {"rollout/return_mean": value}

    def save(self, folder: Path) -> None:
        self.agent.save(folder / AGENT)

    def load(self, folder: Path) -> None:
        self.agent = self.agent.load(folder / AGENT, self.agent.env)

    def draw(self, folder: Path) -> None:
        from agents.core.storage import replacing

        with replacing(folder / ITERATES) as path:
            self.agent.plot_iterates(path)
