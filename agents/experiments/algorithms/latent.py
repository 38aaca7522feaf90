"""The latent agent, as a run sees it."""

from pathlib import Path
from typing import Any

from agents.experiments.algorithms.base import Algorithm
from agents.latent.settings import LatentSettings

AGENT, MODEL = "agent.npz", "fitted.npz"


class LatentAlgorithm(Algorithm):
    settings_class = LatentSettings

    def build(self) -> Any:
        from agents.latent.agent import LatentAgent
        from agents.latent.corpus import FEWEST_PIECES
        from agents.latent.episodes import MAX_STEPS
        from pomdp_gym.batch import batch_arguments

        if self.steps > MAX_STEPS:
            raise ValueError(f"steps is {self.steps:,}; the latent agent keeps them all, up to {MAX_STEPS:,}")
        if self.steps < FEWEST_PIECES:
            raise ValueError(f"steps is {self.steps}; the latent agent needs {FEWEST_PIECES} for a fit")
        agent = LatentAgent(self.env.make(), self.seed, **vars(self.settings))
        self.exact = batch_arguments(agent.env) is not None  # a seed may not decide another env's episode
        return agent

    def metrics(self) -> dict[str, float]:
        return self.agent.exploring_metrics

    def save(self, folder: Path) -> None:
        from agents.core.storage import replacing
        from pomdp_gym import save_pomdp

        self.agent.save(folder / AGENT)
        with replacing(folder / MODEL) as path:
            save_pomdp(self.agent.model, path)

    def load(self, folder: Path) -> None:
        self.agent = self.agent.load(folder / AGENT, self.agent.env)
