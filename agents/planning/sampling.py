"""Stepping many states of a simulator, and catching the faults that would silently mislead a planner."""

from __future__ import annotations

import math
import pickle
from collections.abc import Hashable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from pomdp_gym.generative import GenerativePOMDP, checked_mask, checked_start, checked_step, is_batched

TRIAL_STEPS = 1000


class Stepper:
    """Plays a little at random when it is made, checking each step in full. Later checks are spot checks."""

    def __init__(self, model: GenerativePOMDP) -> None:
        self.model: Any = model
        self.has_likelihood, self._is_batched = model.offers("likelihood"), is_batched(model)
        self.best_reward = -math.inf
        rng, terminated, seen = np.random.default_rng(0), True, []
        for time in range(TRIAL_STEPS):
            if terminated or time % 100 == 0:
                state, _ = checked_start(model, rng)
            allowed = np.flatnonzero(checked_mask(model, state))
            if not len(allowed):
                raise ValueError(
                    f"{type(model).__name__}.action_mask allows no action in the state {state!r}"
                )
            state, observation, reward, terminated = self._watched_step(state, int(rng.choice(allowed)), rng)
            self.best_reward = max(self.best_reward, reward)
            seen.append(observation)
        numbers = np.concatenate([gym.spaces.flatten(model.observation_space, each) for each in seen])
        self.is_continuous = len(np.unique(numbers[numbers % 1 != 0])) > TRIAL_STEPS // 10
        if self.is_continuous and not self.has_likelihood:
            raise ValueError(
                f"{type(model).__name__} has real-valued observations, which no particle will draw again; "
                "give it a method likelihood(action, state, observation)"
            )

    def starts(self, n: int, rng: np.random.Generator) -> tuple[Sequence[Any], Sequence[Any]]:
        """The states and observations of `n` resets."""
        if self._is_batched:
            states, seen = self.model.sample_starts(n, rng)
        else:
            states, seen = zip(*(self.model.sample_start(rng) for _ in range(n)), strict=True)
        return list(states), seen

    def steps(self, states: Sequence[Any], action: int, rng: np.random.Generator) -> tuple[list, list, float]:
        """The next states and observations of those that go on, and the mean reward of all."""
        first = self._watched_step(states[0], action, rng)
        if self._is_batched and len(states) > 1:
            columns = self.model.sample_steps(np.array(states[1:]), np.full(len(states) - 1, action), rng)
            steps = [first, *zip(*columns, strict=True)]
        else:
            sample = self.model.sample_step
            steps = [first, *[sample(state, action, rng) for state in states[1:]]]
        going_on = [step for step in steps if not step[3]]
        reward = self.finite(sum([float(step[2]) for step in steps]) / len(steps))
        return [step[0] for step in going_on], [step[1] for step in going_on], reward

    def likelihoods(self, action: int, states: Sequence[Any], observation: Any) -> np.ndarray:
        likelihood = self.model.likelihood
        weights = np.array([likelihood(action, state, observation) for state in states], float).ravel()
        if len(weights) != len(states) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(
                f"{type(self.model).__name__}.likelihood of the observation {observation!r} after action "
                f"{action} should be one finite number, at least 0"
            )
        return weights

    def finite(self, reward: float) -> float:
        if not math.isfinite(reward):
            name = type(self.model).__name__
            raise ValueError(
                f"{name}.sample_step returned the reward {reward}; it should return a finite number"
            )
        return reward

    def key(self, observation: Any) -> Hashable:
        """The same for equal observations, whether from the model or from an env."""
        space = self.model.observation_space
        if isinstance(space, gym.spaces.Discrete):
            return int(observation)
        if space.dtype is not None and space.shape is not None:
            return (np.asarray(observation, space.dtype) + 0).tobytes()  # -0.0 + 0 is 0.0
        return np.asarray(gym.spaces.flatten(space, observation)).tobytes()

    def distance(self, one: Any, other: Any) -> float:
        flat = [np.asarray(gym.spaces.flatten(self.model.observation_space, o), float) for o in (one, other)]
        return float(np.abs(flat[0] - flat[1]).sum())

    def _watched_step(self, state: Any, action: int, rng: np.random.Generator) -> tuple:
        before = content(state)
        try:
            step = checked_step(self.model, state, action, rng)
        except Exception as error:
            error.add_note(
                f"The planner asked {type(self.model).__name__} for action {action} in the state {state!r}."
            )
            raise
        if content(state) != before:
            raise ValueError(
                f"{type(self.model).__name__}.sample_step changed the state that it was given, which the "
                "planner uses many times; copy the state, and change the copy"
            )
        return step


def content(state: Any) -> bytes:
    try:
        return pickle.dumps(state)
    except Exception:  # a state may be any value
        return repr(getattr(state, "__dict__", state)).encode()


def resample(states: Sequence[Any], weights: np.ndarray, n: int, rng: np.random.Generator) -> list[Any]:
    """Systematic resampling: each state is drawn as often as its weight says, give or take one."""
    cumulative = np.cumsum(weights, dtype=float)
    points = (rng.random() + np.arange(n)) / n
    picks = np.searchsorted(cumulative[:-1] / cumulative[-1], points, side="right")
    return [states[i] for i in picks.tolist()]
