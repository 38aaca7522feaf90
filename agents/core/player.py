"""Stepping a Gymnasium env with discrete actions, for an agent that pauses in mid-episode."""

import math
import pickle
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from agents.core.lookup import layers, offers_masks
from agents.core.spaces import Symbols
from pomdp_gym.env import POMDPEnv


class Player:
    """Numbers an env's actions and observations from 0, and notices if someone else has used the env."""

    def __init__(self, env: gym.Env, coder: Callable[[gym.Space], Any] = Symbols) -> None:
        """`coder` makes `symbols`, whose method `number` turns an observation into what the agent keeps."""
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise ValueError(f"this agent needs Discrete actions; found {env.action_space}")
        self.env, self.symbols = env, coder(env.observation_space)
        self.n_actions, self.first_action = int(env.action_space.n), int(env.action_space.start)
        self.has_masks = offers_masks(env)
        self._left_at: list[int] | None = None

    def reset(self, seed: int | None = None) -> Any:
        return self.symbols.number(self.env.reset(seed=seed)[0])

    def step(self, action: int) -> tuple[Any, float, bool, bool]:
        """The observation, the reward, and whether the episode terminated or was truncated."""
        observation, paid, terminated, truncated, _ = self.env.step(action + self.first_action)
        if not math.isfinite(reward := float(paid)):
            raise FloatingPointError(f"the env gave the reward {reward}")
        return self.symbols.number(observation), reward, bool(terminated), bool(truncated)

    def allowed(self, ended: bool = False) -> np.ndarray | None:
        """The env's mask, [A]. None if it has none, or if it allows nothing once its episode has `ended`."""
        if not self.has_masks:
            return None
        mask = np.array(self.env.get_wrapper_attr("action_masks")(), bool).ravel()
        if len(mask) != self.n_actions or not (ended or mask.any()):
            raise ValueError(f"action_masks() gave {mask}; it should allow some of {self.n_actions} actions")
        return mask if mask.any() else None

    def pause(self) -> None:
        self._left_at = fingerprint(self.env)

    def resume(self) -> bool:
        """Whether the env is as `pause` left it, so that its episode can go on."""
        left_at, self._left_at = self._left_at, None
        return left_at == fingerprint(self.env)


def fingerprint(env: gym.Env) -> list[int]:
    """Numbers that change when the env is reset or stepped."""
    return [_digest(part) for layer in layers(env) for part in _changing_parts(layer)]


def _changing_parts(layer: gym.Env) -> list[Any]:
    if type(layer) is POMDPEnv:  # its tables are large, and a simulator may draw no random number
        return [layer._np_random, layer._state]
    parts = (part for name, part in vars(layer).items() if name != "_cached_spec")
    return [part for part in parts if not isinstance(part, gym.Env | gym.Space)]


def _digest(part: Any) -> int:
    try:
        return hash(pickle.dumps(part))
    except Exception:  # a function, a window or a connection, whose content we cannot see
        return 0
