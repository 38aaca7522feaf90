"""The batched simulator as a Stable-Baselines3 `VecEnv`."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.preprocessing import check_for_nested_spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from agents.core.envs import EnvSource, Wrappers, make_env
from pomdp_gym._checks import whole_number
from pomdp_gym.batch import EnvBatch, batch_arguments, make_batch
from pomdp_gym.env import Model, if_masked

__all__ = ["POMDPVecEnv", "batched", "make_vec_env"]

MAX_SEPARATE_ENVS = 4096  # of another project, each of which is an object of its own


class POMDPVecEnv(VecEnv):
    """`num_envs` copies of a model, stepped in one compiled call. The arguments are `POMDPVectorEnv`'s.

    An env resets in the step that ends its episode. That step's info holds `terminal_observation`, the
    last `state` and, as from a `Monitor`, `episode`.
    """

    def __init__(
        self,
        model: Model,
        num_envs: int,
        max_episode_steps: int | None = None,
        observe: str = "observation",
        window_size: int = 4,
        include_actions: bool = True,
        one_hot: bool = False,
    ) -> None:
        view = {"window_size": window_size, "include_actions": include_actions, "one_hot": one_hot}
        batch = make_batch(model, num_envs, max_episode_steps, observe=observe, **view)
        self.model, self.max_episode_steps, self.observe = model, batch.max_episode_steps, observe
        self.render_mode = None
        self._batch = batch
        self._returns = np.zeros(batch.num_envs)
        self._created = time.time()
        super().__init__(batch.num_envs, batch.observation_space, batch.action_space)

    def seed(self, seed: int | None = None) -> list[int]:
        """Restart the one random stream that all the envs share."""
        (stream,) = _stream_seeds(seed, 1, np.uint64)
        self._batch.rng = np.random.default_rng(stream)
        return [stream] * self.num_envs

    def reset(self) -> np.ndarray:
        self._batch.reset()
        self._returns[:] = 0
        self.reset_infos = [{"state": state} for state in self._states()]
        return self._batch.observations()

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        batch = self._batch
        rewards, terminated, truncated = batch.step(self._actions)
        self._returns += rewards
        dones = terminated | truncated
        infos = [{"state": state, "TimeLimit.truncated": False} for state in self._states()]
        ended = dones.nonzero()[0]
        if len(ended):
            last = batch.observations()
            returns, lengths = self._returns.tolist(), batch.elapsed.tolist()
            batch.restart(ended)
            self._returns[ended] = 0
            states = self._states()
            for i in ended.tolist():
                infos[i]["TimeLimit.truncated"] = not terminated[i]
                infos[i]["terminal_observation"] = last[i]
                infos[i]["episode"] = self.episode_info(returns[i], lengths[i])
                self.reset_infos[i] = {"state": states[i]}
        return batch.observations(), rewards.astype(np.float32), dones, infos

    @property
    def action_masks(self) -> Callable[[], np.ndarray]:
        """A method that gives the allowed actions, [N, A]. Only a model with masks has it."""
        return if_masked(self.model, self._batch.action_masks)

    def episode_info(self, total: float, length: int) -> dict[str, float]:
        """What a `Monitor` says of an episode that ends now."""
        return {"r": total, "l": length, "t": round(time.time() - self._created, 6)}

    def simulation(self) -> tuple | None:
        """For a compiled loop that steps the envs in place: `EnvBatch.simulation`, then the returns so far.

        It is None without a table, if that loop would skip a replaced method, or if it shows more
        than the observation.
        """
        batch, plain = self._batch, self.observe == "observation" and self._batch_arguments() is not None
        return (*batch.simulation(), self._returns) if plain and isinstance(batch, EnvBatch) else None

    def state_dict(self) -> dict[str, Any]:
        """All that an equal env needs to go on exactly from here, as arrays and JSON values."""
        return {**self._batch.state_dict(), "returns": self._returns.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._batch.load_state_dict(state)
        self._returns[:] = np.asarray(state["returns"])

    def _states(self) -> list[Any]:
        states = self._batch.states
        return states.tolist() if states.ndim == 1 else list(states.copy())

    def _batch_arguments(self) -> dict[str, Any] | None:
        """How `evaluate` can simulate this env in a batch of its own size, unless a method was replaced."""
        replaced = vars(self).keys() & {"reset", "step", "step_async", "step_wait"}
        return None if replaced else self._batch.arguments

    def close(self) -> None:
        """There is nothing to release."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise ValueError(f"POMDPVecEnv has no separate envs to set {attr_name!r} on; use a DummyVecEnv")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list:
        if method_name == "action_masks":
            return list(self.action_masks()[list(self._get_indices(indices))])
        raise ValueError(f"POMDPVecEnv has no separate envs to call {method_name!r} on; use a DummyVecEnv")

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


class IndependentVecEnv(DummyVecEnv):
    """SB3 seeds env i with `seed + i`, so runs 0 and 1 share all their streams but one. This does not."""

    seed_type: Any = np.uint32  # all that `np.random.seed` takes, which many envs call

    def seed(self, seed: int | None = None) -> list[int | None]:
        self._seeds = [*_stream_seeds(seed, self.num_envs, self.seed_type)]
        return self._seeds


def make_vec_env(
    env_id: EnvSource,
    n_envs: int,
    seed: int | None = None,
    observe: str = "observation",
    window_size: int = 4,
    include_actions: bool = True,
    env_kwargs: dict[str, Any] | None = None,
    wrappers: Wrappers = (),
    one_hot: bool = False,
) -> VecEnv:
    """A `POMDPVecEnv` for one of our ids, and a monitored `DummyVecEnv` for any other env.

    The other arguments are those of `agents.envs.make_env`, which makes each copy.
    """
    wrappers = list(wrappers)

    def make() -> gym.Env:
        return make_env(env_id, env_kwargs, wrappers, observe, window_size, include_actions, one_hot)

    n_envs, first = whole_number("n_envs", n_envs), make()
    envs: VecEnv | None = batched(first, n_envs)
    if envs is None:
        if n_envs > MAX_SEPARATE_ENVS:
            raise ValueError(f"n_envs is {n_envs:,}; the limit for this kind of env is {MAX_SEPARATE_ENVS:,}")
        others = [lambda: _monitored(make())] * (n_envs - 1)
        envs = IndependentVecEnv([lambda: _monitored(first), *others])
    envs.seed(seed)
    return envs


def batched(env: gym.Env, n_envs: int) -> POMDPVecEnv | None:
    """`n_envs` copies of `env`, if it is made only of our env, one of our wrappers and `gym.make`'s own."""
    arguments = batch_arguments(env)
    return None if arguments is None else POMDPVecEnv(num_envs=n_envs, **arguments)


class _FiniteMonitor(Monitor):
    """An algorithm may swallow a reward that is not finite, and go on with ruined weights."""

    def step(self, action: Any) -> Any:
        step = super().step(action)
        if not math.isfinite(step[1]):
            raise FloatingPointError(f"the env gave the reward {step[1]}")
        return step


def _monitored(env: gym.Env) -> gym.Env:
    try:
        check_for_nested_spaces(env.observation_space)
    except NotImplementedError:
        raise ValueError(
            f"SB3 takes no Dict or Tuple inside another, as in {env.observation_space}; "
            "wrap the env in gymnasium.wrappers.FlattenObservation"
        ) from None
    return _FiniteMonitor(env)


def _stream_seeds(seed: int | None, count: int, dtype: Any) -> list[int]:
    entropy = None if seed is None else whole_number("seed", seed, least=0)
    return np.random.SeedSequence(entropy).generate_state(count, dtype).tolist()
