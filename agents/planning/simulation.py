"""Any model as a batch of states, from which each action can be tried again."""

from __future__ import annotations

from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from pomdp_gym.actions import ActionList
from pomdp_gym.generative import GenerativePOMDP, is_batched
from pomdp_gym.trackers import batch_of


class Steps(NamedTuple):
    states: np.ndarray
    observations: Any
    rewards: np.ndarray
    terminated: np.ndarray


class Simulation:
    """Actions are positions in `actions`. States are an array, of objects if the model is not batched."""

    def __init__(self, model: GenerativePOMDP) -> None:
        self.model: Any = model
        self.actions, self._is_batched = ActionList(model.action_space), is_batched(model)
        self.has_masks = model.offers("action_mask")

    def starts(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
        if self._is_batched:
            return self.model.sample_starts(n, rng)
        states, observations = zip(*(self.model.sample_start(rng) for _ in range(n)), strict=True)
        return np.fromiter(states, object, n), self._batched(observations)

    def steps(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> Steps:
        if self._is_batched:
            return self._checked(*self.model.sample_steps(states.copy(), self.actions.values[actions], rng))
        pairs = zip(states, map(self.actions.__getitem__, actions.tolist()), strict=True)
        return self._joined([self.model.sample_step(state, action, rng) for state, action in pairs])

    def retries(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> list[Steps]:
        """A step for each column of `actions` [n, K]. They share their random numbers, to compare well."""
        seed = rng.integers(2**63)
        if self._is_batched:
            return [self.steps(states, column, np.random.default_rng(seed)) for column in actions.T]
        own, sample = np.random.default_rng(seed), self.model.sample_step
        columns: list[list] = [[] for _ in actions.T]
        for state, row in zip(states, actions.tolist(), strict=True):
            shared = own.bit_generator.advance(2**32).state  # type: ignore[attr-defined]
            for column, action in zip(columns, row, strict=True):
                own.bit_generator.state = shared
                column.append(sample(state, self.actions[action], own))
        return list(map(self._joined, columns))

    def masks(self, states: np.ndarray) -> np.ndarray | None:
        """As an env gives them, or None if the model has none."""
        if not self.has_masks:
            return None
        model = self.model
        masks = model.action_masks(states) if self._is_batched else list(map(model.action_mask, states))
        return np.asarray(masks, bool)

    def allowed(self, states: np.ndarray) -> np.ndarray:
        """[n, A]."""
        allowed = self.actions.allowed(self.masks(states), len(states))
        if not allowed.any(axis=1).all():
            raise ValueError(f"{type(self.model).__name__}.action_mask allows no action in some state")
        return allowed

    def _joined(self, steps: list[tuple]) -> Steps:
        states, observations, rewards, terminated = zip(*steps, strict=True)
        return self._checked(
            np.fromiter(states, object, len(steps)), self._batched(observations), rewards, terminated
        )

    def _batched(self, observations: tuple) -> Any:
        space: gym.Space = self.model.observation_space
        return batch_of(space, list(observations)) if space.shape is None else np.array(observations)

    def _checked(self, states: Any, observations: Any, rewards: Any, terminated: Any) -> Steps:
        steps = Steps(np.asarray(states), observations, np.array(rewards, float), np.array(terminated, bool))
        if steps.rewards.shape != (len(states),) or not np.isfinite(steps.rewards).all():
            raise ValueError(f"{type(self.model).__name__} should give one finite reward for each step")
        return steps
