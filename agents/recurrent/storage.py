"""Saved agents and checkpoints."""

import json
import zipfile
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import fields
from inspect import signature
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file, open_path, recursive_getattr
from stable_baselines3.common.type_aliases import GymEnv

from agents.core.observations import readable
from agents.core.vec_env import batched, make_vec_env
from agents.recurrent import migration
from agents.recurrent.architecture import in_our_names
from agents.recurrent.learner import ReplayLearner
from agents.recurrent.rollout import Cursor
from agents.recurrent.settings import RecurrentSettings, with_options

FORMAT = 2


def as_vec_env(env: GymEnv | str, n_envs: int) -> GymEnv:
    """`n_envs` copies of an id or of one of our envs. Any other env is used as it is."""
    if isinstance(env, str):
        return make_vec_env(env, n_envs)
    if isinstance(env, gym.vector.VectorEnv):
        raise ValueError(
            "SB3's agents cannot use a Gymnasium vector env, as from gym.make_vec; "
            "pass the env's id with n_envs=, or use agents.core.vec_env.make_vec_env(id, n_envs)"
        )
    return batched(env, n_envs) or readable(env) if isinstance(env, gym.Env) else env


class Storage(BaseAlgorithm):
    """`save` keeps weights, optimizers and settings. `state_dict` adds all else that training depends on."""

    family: ClassVar[str]  # "a2c" or "ppo"
    settings_class: ClassVar[type[RecurrentSettings]]
    learner: ReplayLearner | None
    entropy_bonus: float
    indecision = 1.0  # the policy's recent entropy, as a share of the uniform policy's
    advantage_spread = 0.0  # what the last rollout's advantages were divided by
    _cursor: Cursor | None
    _cursor_observations: Any  # the object that `_last_obs` was when the cursor was last moved
    _rng: np.random.Generator

    def save(
        self, path: Any, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None
    ) -> None:
        # Our classes are stored by their public names, so that their files can move.
        aliases = {known: name for name, known in reversed(self.policy_aliases.items())}
        own = {name: vars(self)[name] for name in ("policy_class", "auxiliaries")}
        vars(self).update(
            format=FORMAT,
            family=self.family,
            policy_class=aliases.get(self.policy_class, self.policy_class),
            auxiliaries=list(with_options(own["auxiliaries"]).items()),  # SB3 stores no class as a key
        )
        try:
            super().save(path, exclude, include)
        finally:
            vars(self).update(own)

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
            kwargs = cls._load_keywords(saved, kwargs)
            if env is not None:
                env = as_vec_env(env, n_envs := kwargs.get("n_envs", saved["n_envs"]))
                if kwargs.pop("n_envs", None) not in (None, found := getattr(env, "num_envs", 1)):
                    raise ValueError(
                        f"n_envs is {n_envs}, but the env has {found}; give its id, or no n_envs"
                    )
            return super().load(file, env, *args, **kwargs)
        except (zipfile.BadZipFile, KeyError) as error:
            raise ValueError(f"{path} is not a whole saved agent: {error}") from error
        finally:
            if file is not path:
                file.close()

    @classmethod
    def _load_keywords(cls, saved: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        cls.settings_class.check_names(
            given.keys() - saved.keys() - signature(BaseAlgorithm.load).parameters.keys()
        )
        # A setting that is missing from an old file takes its `formerly` value.
        missing = (each for each in fields(cls.settings_class) if each.name not in saved)
        keywords = {each.name: each.metadata["formerly"] for each in missing} | given
        if "policy_kwargs" in given and not saved["policy_kwargs"]:
            # The file has them as settings only. SB3 itself compares those that were stored as given.
            for name, value in in_our_names(keywords.pop("policy_kwargs") or {}).items():
                if (stored := saved.get(name, keywords.get(name))) != value:
                    raise ValueError(f"policy_kwargs gives {name}={value}, but the agent has {stored}")
        return keywords

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        given = load_path_or_dict
        stored: Any = dict(
            given if isinstance(given, dict) else load_from_zip_file(given, False, device=device)[1]
        )
        for name in stored.keys() & self._get_torch_save_params()[0]:
            if isinstance(optimizer := recursive_getattr(self, name), torch.optim.Optimizer):
                stored[name] = migration.optimizer_state(stored[name], optimizer)
        super().set_parameters(stored, exact_match, device)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        """As in SB3. From a callback, the new env gets the steps of the next rollout."""
        vec_env = as_vec_env(env, self.n_envs)
        super().set_env(vec_env, force_reset or vec_env is not env)  # copies have not been reset

    def _excluded_save_params(self) -> list[str]:
        derived = [
            "learner",
            "lr_schedule",
            "_scheduled",
            "_rng",
            "_settings",
            "_cursor",
            "_cursor_observations",
        ]
        return [*super()._excluded_save_params(), *derived, "_last_obs", "_last_episode_starts"]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer"], []

    def state_dict(self) -> dict[str, Any]:
        """All but the env that is needed to go on exactly from the start of a rollout.

        It holds only tensors and plain values, which `torch.load(weights_only=True)` reads. As with a torch
        module, the tensors are not copies: save them before learning goes on.
        """
        progress = {
            "num_timesteps": self.num_timesteps,
            "n_updates": self._n_updates,
            "entropy_bonus": self.entropy_bonus,
            "indecision": self.indecision,
            "advantage_spread": self.advantage_spread,
            "rng": self._rng.bit_generator.state,
            "cursor": self._cursor,
            "episodes": [[float(info["r"]), int(info["l"])] for info in self.ep_info_buffer or ()],
            "learner": self.learner.state_dict() if self.learner else None,
        }
        arrays = _converted(progress, np.ndarray, torch.as_tensor)
        return {"format": FORMAT, "parameters": self.get_parameters(), **arrays}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(f"the checkpoint has format {state['format']}, past {FORMAT}; upgrade pomdp-gym")
        self.set_parameters(state["parameters"])
        state = _converted(state | {"parameters": None}, torch.Tensor, lambda tensor: tensor.cpu().numpy())
        if state["format"] == 1:
            state = migration.checkpoint(state)
        self.num_timesteps, self._n_updates = state["num_timesteps"], state["n_updates"]
        self.entropy_bonus, self._rng.bit_generator.state = state["entropy_bonus"], state["rng"]
        self.indecision, self.advantage_spread = (
            state.get("indecision", 1.0),
            state.get("advantage_spread", 0.0),
        )
        self._cursor = self._last_obs = None
        if state["cursor"] is not None:
            self._cursor = Cursor(*(column.copy() for column in state["cursor"]))
            encoder: Any = self.policy.encoder
            self._last_obs = self._cursor_observations = encoder.arrays(self._cursor.codes)
            self._last_episode_starts = self._cursor.first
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
