"""Our deep algorithms, as a run sees them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agents.experiments.algorithms.stable_baselines import AGENT, StableBaselinesAlgorithm
from agents.predictive import upgrade
from agents.predictive.settings import Settings, for_algorithm, settings_read_by


class DeepAlgorithm(StableBaselinesAlgorithm):
    settings_class = Settings
    retired_settings = upgrade.RETIRED

    @classmethod
    def make_settings(cls, name: str, preset: str, given: Mapping[str, Any]) -> Settings:
        return for_algorithm(name, preset, **given)

    @classmethod
    def upgrade_settings(cls, name: str, stored: dict[str, Any]) -> dict[str, Any]:
        return upgrade.run_settings(stored)

    @classmethod
    def reads(cls, name: str, settings: Mapping[str, Any]) -> set[str]:
        family, _, update = name.partition("-")
        names = {*settings_read_by(name), "preset", "device"}
        if settings.get("auxiliaries"):  # one of them may be trained from the replay
            names |= settings_read_by(f"replay-{update}")
        return names | {"window_size", "include_actions"} if family == "window" else names

    @classmethod
    def imports(cls, name: str, settings: Mapping[str, Any]) -> list[str]:
        parts = settings.get("cell", ""), settings.get("critic") or "", *settings.get("auxiliaries", ())
        return [each for each in parts if ":" in each]

    def view(self) -> dict[str, Any]:
        family = self.name.partition("-")[0]
        return {"observe": family, **self.window} if family in ("belief", "window") else {}

    def build(self) -> Any:
        from agents.predictive.build import build_agent

        env = self.env.make_vec(self.settings.n_envs, self.seed, **self.view())
        return build_agent(self.name, env, self.settings, self.seed, self.device)

    def load(self, folder: Path) -> None:
        from agents.experiments.algorithms.torch_agents import load_policy

        load_policy(self.agent.policy, folder / AGENT)
