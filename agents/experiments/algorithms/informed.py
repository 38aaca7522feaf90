"""InformedQ, as a run sees it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from agents.experiments.algorithms.base import Algorithm
from agents.informed.settings import InformedSettings

AGENT = "agent.npz"


class InformedAlgorithm(Algorithm):
    settings_class = InformedSettings

    def build(self) -> Any:
        import torch

        from agents.informed.agent import InformedQ

        torch.set_num_threads(1)
        with self.env.make() as env:
            return InformedQ(env, self.seed, **vars(self.settings))

    def learn(self, pause: Callable[[], None]) -> None:
        """In one call, since the schedules span the run."""
        self.agent.learn(self.steps, progress=lambda _: pause())

    def metrics(self) -> dict[str, float]:
        return self.agent.metrics

    def save(self, folder: Path) -> None:
        self.agent.save(folder / AGENT)

    def load(self, folder: Path) -> None:
        self.agent = self.agent.load(folder / AGENT)
