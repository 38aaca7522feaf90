"""The ten deep algorithms, as a run sees them."""

import io
import pickle
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from agents.experiments.algorithms.learner import Learner
from agents.experiments.options import Window
from agents.experiments.runs.config import RunConfig, restore
from agents.experiments.storage import replacing
from agents.predictive.build import build_agent
from agents.vec_env import POMDPVecEnv, make_vec_env

AGENT = "agent.zip"
EVALUATION_ENVS = 25  # for other projects' envs; `evaluate` batches ours by itself


class DeepLearner(Learner):
    def __init__(self, config: RunConfig, env_kwargs: dict[str, Any]) -> None:
        super().__init__(config, env_kwargs)
        _check_device(self.protocol.device)
        self.env = self.make_env(config.env, env_kwargs, self.settings.n_envs)
        self.evaluation_env = self.make_env(config.env, env_kwargs)
        self.exact = isinstance(self.env, POMDPVecEnv)
        self.agent = build_agent(config.algo, self.env, self.settings, config.seed, self.protocol.device)
        self.agent.set_logger(Logger(None, []))

    def make_env(self, env_id: str, env_kwargs: dict[str, Any], n_envs: int = EVALUATION_ENVS) -> VecEnv:
        family = self.config.algo.partition("-")[0]
        observe = family if family in ("belief", "window") else "observation"
        window = asdict(restore(Window, self.config.window)) if self.config.window else {}
        return make_vec_env(env_id, n_envs, self.config.seed, observe, env_kwargs=env_kwargs, **window)

    def learn(self, pause: Callable[[], None]) -> None:
        # The networks are too small to gain from threads, and the thread count changes the rounding.
        torch.set_num_threads(1)
        done = self.agent.num_timesteps
        self.agent.learn(
            self.protocol.steps - done, _Pause(pause), log_interval=None, reset_num_timesteps=done == 0
        )

    def metrics(self) -> dict[str, float]:
        metrics = dict(self.agent.logger.name_to_value)
        if episodes := self.agent.ep_info_buffer:
            metrics["rollout/ep_rew_mean"] = np.mean([episode["r"] for episode in episodes])
            metrics["rollout/ep_len_mean"] = np.mean([episode["l"] for episode in episodes])
        return metrics

    def state_dict(self) -> dict[str, Any]:
        torch.save(self.agent.state_dict(), agent := io.BytesIO())
        env = self.env.state_dict() if isinstance(self.env, POMDPVecEnv) else None
        return {"agent": np.frombuffer(agent.getbuffer(), np.uint8), "env": env}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.agent.load_state_dict(_read_tensors(state["agent"].tobytes()))
        if isinstance(self.env, POMDPVecEnv):
            self.env.load_state_dict(state["env"])
        else:
            self.agent.forget_episodes()

    def save(self, folder: Path) -> None:
        with replacing(folder / AGENT) as path:
            self.agent.save(path)

    def load(self, folder: Path) -> None:
        try:
            with zipfile.ZipFile(folder / AGENT) as archive:
                self.agent.policy.load_state_dict(_read_tensors(archive.read("policy.pth")))
        except (zipfile.BadZipFile, KeyError, RuntimeError, pickle.UnpicklingError) as error:
            raise ValueError(
                f"{folder / AGENT} is damaged, or holds other than this run's weights"
            ) from error


class _Pause(BaseCallback):
    def __init__(self, pause: Callable[[], None]) -> None:
        super().__init__()
        self.pause = pause

    def _on_rollout_start(self) -> None:
        self.pause()

    def _on_step(self) -> bool:
        return True


def _read_tensors(content: bytes) -> Any:
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def _check_device(device: str) -> None:
    """SB3 would fall back to the CPU in silence, and the run would record a device that it never used."""
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device {device!r} cannot be used: {str(error).splitlines()[0]}") from error
