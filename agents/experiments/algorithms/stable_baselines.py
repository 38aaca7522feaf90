"""What the entries share whose agent is a Stable-Baselines3 algorithm, ours or another's."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from agents.experiments.algorithms.base import Algorithm

if TYPE_CHECKING:
    from agents.experiments.recipe import EnvRecipe

AGENT = "agent.zip"


class StableBaselinesAlgorithm(Algorithm):
    def __post_init__(self) -> None:
        from agents.experiments.algorithms import torch_agents

        torch_agents.prepare(self.device)
        super().__post_init__()
        torch_agents.silence(self.agent)
        self.exact = self._resumes_itself() and self._batched_env() is not None

    def evaluation_env(self, env: "EnvRecipe") -> Any:
        from agents.core.envs import COPIES

        return env.make_vec(COPIES, self.seed, **self.view())

    def learn(self, pause: Callable[[], None]) -> None:
        from agents.experiments.algorithms.torch_agents import PauseCallback

        done, callback = self.agent.num_timesteps, PauseCallback(pause)
        try:
            self.agent.learn(self.steps - done, callback, log_interval=None, reset_num_timesteps=done == 0)
        finally:
            vars(callback).clear()  # SB3 leaves it in a cycle with the agent, which would outlive its run

    def metrics(self) -> dict[str, float]:
        metrics = dict(self.agent.logger.name_to_value)
        if episodes := self.agent.ep_info_buffer:
            metrics["rollout/ep_rew_mean"] = fmean(episode["r"] for episode in episodes)
            metrics["rollout/ep_len_mean"] = fmean(episode["l"] for episode in episodes)
        return metrics

    def state_dict(self) -> dict[str, Any] | None:
        from agents.experiments.algorithms.torch_agents import to_arrays

        env = self._batched_env()
        return {"agent": to_arrays(self.agent.state_dict()), "env": env and env.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        from agents.experiments.algorithms.torch_agents import from_arrays

        self.agent.load_state_dict(from_arrays(state["agent"]))
        if env := self._batched_env():
            env.load_state_dict(state["env"])
        else:
            self.agent.forget_episodes()

    def save(self, folder: Path) -> None:
        from agents.core.storage import replacing
        from agents.experiments.algorithms.torch_agents import check_finite

        check_finite(self.agent.policy)
        with replacing(folder / AGENT) as path:
            self.agent.save(path)

    def describe(self) -> dict[str, Any]:
        from agents.experiments.algorithms.torch_agents import count_parameters

        facts = super().describe()
        count = facts["n_parameters"] or count_parameters(self.agent)
        return facts | {"n_parameters": count, "device": str(self.agent.device)}

    def _resumes_itself(self) -> bool:
        """Whether the agent is one of ours, or of a subclass."""
        return hasattr(self.agent, "forget_episodes")

    def _batched_env(self) -> Any:
        """The agent's env, if its state can be stored."""
        from agents.core.vec_env import POMDPVecEnv

        return env if isinstance(env := self.agent.env.unwrapped, POMDPVecEnv) else None
