"""The latent agent, as a run sees it."""

from pathlib import Path
from typing import Any

from agents.experiments.algorithms.base import Algorithm
from agents.latent.settings import LatentSettings

AGENT, MODEL = "agent.npz", "fitted.npz"


class LatentAlgorithm(Algorithm):
    settings_class = LatentSettings

    def build(self) -> Any:
        from agents.core.lookup import find_model
        from agents.latent.agent import LatentAgent
        from agents.latent.episodes import MAX_STEPS

        if self.steps > MAX_STEPS:
            raise ValueError(f"steps is {self.steps:,}; the latent agent keeps them all, up to {MAX_STEPS:,}")
        agent = LatentAgent(self.env.make(), self.seed, **vars(self.settings))
        self.exact = find_model(agent.env) is not None  # a seed may not decide another env's episode
        return agent

    def metrics(self) -> dict[str, float]:
        return self.agent.diagnose()

    def save(self, folder: Path) -> None:
        from agents.core.storage import replacing
        from pomdp_gym import save_pomdp

        self.agent.save(folder / AGENT)
        with replacing(folder / MODEL) as path:
            save_pomdp(self.agent.model, path)

    def load(self, folder: Path) -> None:
        self.agent = self.agent.load(folder / AGENT, self.agent.env)
