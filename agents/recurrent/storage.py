"""Saved agents and checkpoints."""

import json
import zipfile
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import fields
from inspect import signature
from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import open_path
from stable_baselines3.common.type_aliases import GymEnv

from agents.predictive.learner import PredictiveLearner
from agents.predictive.settings import Settings, check_names
from agents.recurrent.collector import Position
from agents.vec_env import batched, make_vec_env

FORMAT = 1


def as_vec_env(env: GymEnv | str, n_envs: int) -> GymEnv:
    """`n_envs` copies of an id or of one of our envs. Any other env is used as it is."""
    if isinstance(env, str):
        return make_vec_env(env, n_envs)
    return (batched(env, n_envs) if isinstance(env, gym.Env) else None) or env


class Storage(BaseAlgorithm):
    """`save` keeps weights, optimizers and settings. `state_dict` adds all else that training depends on."""

    family: str  # "a2c" or "ppo"
    learner: PredictiveLearner | None
    entropy_bonus: float
    _position: Position | None
    _rng: np.random.Generator

    def save(
        self, path: Any, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None
    ) -> None:
        # Our classes are stored by their public names, so that their files can move.
        policy_class = self.policy_class
        aliases = {known: name for name, known in self.policy_aliases.items()}
        vars(self).update(
            format=FORMAT, family=self.family, policy_class=aliases.get(policy_class, policy_class)
        )
        try:
            super().save(path, exclude, include)
        finally:
            self.policy_class = policy_class

    @classmethod
    def load(cls, path: Any, env: GymEnv | str | None = None, *args: Any, **kwargs: Any) -> Self:
        """As in SB3, whose files hold pickles: load only those that you trust."""
        file = open_path(path, "r", suffix="zip")
        try:
            with zipfile.ZipFile(file) as archive:
                saved = json.loads(archive.read("data"))
            if saved.get("family") != cls.family:
                raise ValueError(f"{path} does not hold an agent that {cls.__name__} can load")
            if saved["format"] > FORMAT:
                raise ValueError(f"{path} has format {saved['format']}, past {FORMAT}; upgrade pomdp-gym")
            check_names(kwargs.keys() - saved.keys() - signature(BaseAlgorithm.load).parameters.keys())
            # A setting that is newer than the file takes the value that stands for how things were.
            newer = (each for each in fields(Settings) if each.metadata and each.name not in saved)
            kwargs = {each.name: each.metadata["formerly"] for each in newer} | kwargs
            return super().load(
                file, None if env is None else as_vec_env(env, saved["n_envs"]), *args, **kwargs
            )
        except (zipfile.BadZipFile, KeyError) as error:
            raise ValueError(f"{path} is not a whole saved agent: {error}") from error
        finally:
            if file is not path:
                file.close()

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        super().set_env(as_vec_env(env, self.n_envs), force_reset)

    def _excluded_save_params(self) -> list[str]:
        derived = [
            "learner",
            "lr_schedule",
            "_optimizer",
            "_position",
            "_rng",
            "_settings",
            "_last_obs",
            "_last_episode_starts",
        ]
        return super()._excluded_save_params() + derived

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer", *(["learner.optimizer"] if self.learner else [])], []

    def state_dict(self) -> dict[str, Any]:
        """All but the env that is needed to go on exactly from the start of a rollout.

        It holds only tensors and plain values, which `torch.load(weights_only=True)` reads.
        """
        progress = {
            "num_timesteps": self.num_timesteps,
            "n_updates": self._n_updates,
            "entropy_bonus": self.entropy_bonus,
            "rng": self._rng.bit_generator.state,
            "position": self._position,
            "episodes": [[float(info["r"]), int(info["l"])] for info in self.ep_info_buffer or ()],
            "learner": self.learner.state_dict() if self.learner else None,
        }
        return {
            "format": FORMAT,
            "parameters": self.get_parameters(),
            **_converted(progress, np.ndarray, torch.tensor),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(f"the checkpoint has format {state['format']}, past {FORMAT}; upgrade pomdp-gym")
        self.set_parameters(state["parameters"])
        state = _converted(
            {**state, "parameters": None}, torch.Tensor, lambda tensor: tensor.cpu().numpy().copy()
        )
        self.num_timesteps, self._n_updates = state["num_timesteps"], state["n_updates"]
        self.entropy_bonus, self._rng.bit_generator.state = state["entropy_bonus"], state["rng"]
        self._position = state["position"]
        # SB3 resets the env unless it has a last observation.
        self._last_obs = None if self._position is None else self._position[1]
        self.ep_info_buffer = deque(({"r": r, "l": n} for r, n in state["episodes"]), self._stats_window_size)
        self.ep_success_buffer = deque(maxlen=self._stats_window_size)
        if self.learner:
            self.learner.load_state_dict(state["learner"])

    def forget_episodes(self) -> None:
        """Begin new episodes at the next `learn`, for an env whose state could not be restored."""
        self._last_obs = None
        if self.env is not None:
            self.env.seed(int(self._rng.integers(2**31)))


def _converted(tree: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(tree, dict):
        return {key: _converted(value, kind, convert) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [_converted(value, kind, convert) for value in tree]
    return convert(tree) if isinstance(tree, kind) else tree
