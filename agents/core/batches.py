"""Any kind of env as one batch of episodes, for an evaluation."""

from __future__ import annotations

from copy import copy
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from agents.core.envs import COPIES, SideBySide
from agents.core.lookup import is_vec_env, offers_masks
from pomdp_gym.batch import batch_arguments, make_batch, model_arguments, single_env
from pomdp_gym.env import POMDPEnv, has_masks
from pomdp_gym.trackers import batch_of

MAX_BELIEF_ENTRIES = 2**22  # the env or the agent may hold a belief for each episode of a batch


class Envs(Protocol):
    """`size` envs. `step` returns observations, rewards, and which episodes ended."""

    size: int

    def seed(self, seed: int) -> None:
        """Seed the next reset, and all that follows it."""

    def seed_step(self, seed: int) -> None:
        """Seed the next step, if the env is one of ours."""

    def reset(self) -> Any: ...

    def step(self, actions: Any) -> tuple[Any, Any, np.ndarray]: ...

    def action_masks(self) -> np.ndarray: ...


def own_arguments(env: Any) -> dict[str, Any] | None:
    """From which to make more of `env`, if its model says all that it does."""
    # Only the exact class: a subclass or a wrapper may do anything in its step.
    own = vars(type(env)).get("_batch_arguments")
    arguments = own(env) if own else model_arguments(env)
    return arguments if arguments and offers_masks(env) == has_masks(arguments["model"]) else None


def as_batch(env: Any, episodes: int, most: int) -> Envs:
    if (arguments := own_arguments(env)) is not None:
        if is_vec_env(env) or batch_arguments(env):
            return _Simulated(arguments, episodes, most)
        return _Stepped([single_env(**arguments) for _ in range(min(episodes, most, COPIES))])
    if is_vec_env(env):
        return _Vectorized(env)
    return _Stepped(env.copies(min(episodes, most)) if type(env) is SideBySide else [env])


class InStep:
    """Seeds each round and each step anew, so that what one policy drew does not shift the later numbers."""

    def __init__(self, envs: Envs) -> None:
        self.envs, self.size, self.action_masks = envs, envs.size, envs.action_masks

    def seed(self, seed: int) -> None:
        self._rounds = np.random.default_rng(seed)

    def reset(self) -> Any:
        (self._steps,) = self._rounds.spawn(1)
        self.envs.seed(int(self._steps.integers(2**31)))
        return self.envs.reset()

    def step(self, actions: Any) -> tuple[Any, Any, np.ndarray]:
        self.envs.seed_step(int(self._steps.integers(2**63)))
        return self.envs.step(actions)


class _Simulated:
    def __init__(self, arguments: dict[str, Any], episodes: int, most: int) -> None:
        most = max(1, min(most, MAX_BELIEF_ENTRIES // getattr(arguments["model"], "n_states", 1)))
        rounds = -(-episodes // most)
        self.size = -(-episodes // rounds)
        self.batch = make_batch(num_envs=self.size, **arguments)

    def seed(self, seed: int) -> None:
        self.batch.rng = np.random.default_rng(seed)

    seed_step = seed

    def reset(self) -> np.ndarray:
        self.batch.reset()
        return self.batch.observations()

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rewards, terminated, truncated = self.batch.step(actions)
        ended = terminated | truncated
        self.batch.restart(np.flatnonzero(ended))
        return self.batch.observations(), rewards, ended

    def action_masks(self) -> np.ndarray:
        return self.batch.action_masks()


class _Vectorized:
    def __init__(self, envs: Any) -> None:
        self.envs, self.size = envs, envs.num_envs

    def seed(self, seed: int) -> None:
        self.envs.seed(seed)

    def seed_step(self, seed: int) -> None:
        pass

    def reset(self) -> Any:
        return self.envs.reset()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        observations, rewards, ended, _ = self.envs.step(actions)
        return observations, rewards, ended

    def action_masks(self) -> np.ndarray:
        return np.stack(self.envs.env_method("action_masks"))


class _Stepped:
    """Gymnasium envs. One whose episode has ended waits for the others, and shows its first observation."""

    def __init__(self, envs: list[gym.Env]) -> None:
        self.envs, self.size = envs, len(envs)

    def seed(self, seed: int) -> None:
        self.seeds: list[Any] = [seed, *np.random.SeedSequence(seed).generate_state(self.size - 1).tolist()]

    def seed_step(self, seed: int) -> None:
        for i in np.flatnonzero(~self.ended):
            if isinstance(inner := self.envs[i].unwrapped, POMDPEnv):
                inner.np_random = np.random.default_rng([seed, int(i)])

    def reset(self) -> Any:
        self.first = [copy(env.reset(seed=seed)[0]) for env, seed in zip(self.envs, self.seeds, strict=True)]
        self.seeds, self.ended = [None] * self.size, np.zeros(self.size, bool)
        self.masks: list[Any] = [None] * self.size
        return batch_of(self.envs[0].observation_space, self.first)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        observations, rewards = list(self.first), np.zeros(self.size)
        for i in np.flatnonzero(~self.ended):
            observation, rewards[i], terminated, truncated, _ = self.envs[i].step(actions[i])
            self.ended[i] = terminated or truncated
            if not self.ended[i]:
                observations[i] = observation
        return batch_of(self.envs[0].observation_space, observations), rewards, self.ended.copy()

    def action_masks(self) -> np.ndarray:
        for i in np.flatnonzero(~self.ended):  # an ended episode may allow no action
            self.masks[i] = np.array(self.envs[i].get_wrapper_attr("action_masks")())
        return np.stack(self.masks)
