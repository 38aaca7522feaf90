"""Stepping many states of a simulator, and catching the faults that would silently mislead a planner."""

from __future__ import annotations

import math
import pickle
import warnings
from collections.abc import Hashable, Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from pomdp_gym.actions import ActionList
from pomdp_gym.generative import GenerativePOMDP, checked_mask, checked_start, checked_step, is_batched

TRIAL_STEPS, TRIAL_STARTS = 1000, 200


def trial_steps(model: GenerativePOMDP) -> list[tuple]:
    """Some random play, in which each step is checked in full."""
    rng, actions, name = np.random.default_rng(0), ActionList(model.action_space), type(model).__name__
    terminated, is_repeatable, steps = True, True, []
    for time in range(TRIAL_STEPS):
        if terminated or time % 100 == 0:
            state, _ = checked_start(model, rng)
        allowed = np.flatnonzero(actions.allowed(checked_mask(model, state), 1))
        if not len(allowed):
            raise ValueError(f"{name}.action_mask allows no action in the state {state!r}")
        action, twin = actions[rng.choice(allowed)], deepcopy(rng) if time % 20 == 0 else None
        steps.append(watched_step(model, state, action, rng))
        if twin is not None:
            is_repeatable &= data_equivalence(checked_step(model, state, action, twin)[1:], steps[-1][1:])
        state, _, _, terminated = steps[-1]
    if not is_repeatable:
        warnings.warn(
            f"{name}.sample_step gave two results for the same state, action and rng, so no seed will repeat "
            "a result; keep all that changes in the state, and draw all randomness from rng",
            stacklevel=3,
        )
    return steps


def watched_step(model: GenerativePOMDP, state: Any, action: Any, rng: np.random.Generator) -> tuple:
    before, name = content(state), type(model).__name__
    try:
        step = checked_step(model, state, action, rng)
    except Exception as error:
        error.add_note(f"{name} was asked for action {action} in the state {state!r}.")
        raise
    if content(state) != before:
        raise ValueError(
            f"{name}.sample_step changed the state that it was given, which is used many times; "
            "copy the state, and change the copy"
        )
    return step


class Stepper:
    """Steps lists of states. After the trial steps, its checks are spot checks."""

    def __init__(self, model: GenerativePOMDP) -> None:
        self.model: Any = model
        self.actions, self._is_batched = ActionList(model.action_space), is_batched(model)
        self.has_likelihood = model.offers("likelihood") or model.offers("log_likelihood")
        _, seen, rewards, _ = zip(*trial_steps(model), strict=True)
        self.best_reward = max(rewards)
        _, first = self.starts(TRIAL_STARTS, np.random.default_rng(0))
        # What a reset shows is often a placeholder, on which a likelihood would mislead. Matching never does.
        self.weighs_starts = self.has_likelihood and len(set(map(self.key, first))) > TRIAL_STARTS / 2
        if not self.has_likelihood and (self._are_real(seen) or self._are_real(first)):
            raise ValueError(
                f"{type(model).__name__} has real-valued observations, which no particle will draw again; "
                "give it a method likelihood(action, state, observation), or log_likelihood"
            )

    def starts(self, n: int, rng: np.random.Generator) -> tuple[list[Any], Sequence[Any]]:
        """The states and observations of `n` resets."""
        if self._is_batched:
            states, seen = self.model.sample_starts(n, rng)
        else:
            states, seen = zip(*(self.model.sample_start(rng) for _ in range(n)), strict=True)
        return list(states), seen

    def steps(self, states: Sequence[Any], action: Any, rng: np.random.Generator) -> tuple[list, list, float]:
        """The next states and observations of those that go on, and the mean reward of all."""
        first = watched_step(self.model, states[0], action, rng)
        if self._is_batched and len(states) > 1:
            actions = np.repeat([action], len(states) - 1, axis=0)
            columns = self.model.sample_steps(np.array(states[1:]), actions, rng)
            steps = [first, *zip(*columns, strict=True)]
        else:
            sample = self.model.sample_step
            steps = [first, *[sample(state, action, rng) for state in states[1:]]]
        going_on = [step for step in steps if not step[3]]
        reward = self.finite(sum([float(step[2]) for step in steps]) / len(steps))
        return [step[0] for step in going_on], [step[1] for step in going_on], reward

    def log_likelihoods(self, action: Any, states: Sequence[Any], observation: Any) -> np.ndarray:
        name, log_likelihood = type(self.model).__name__, self.model.log_likelihood
        try:
            logs = np.array([log_likelihood(action, state, observation) for state in states], float).ravel()
        except Exception as error:
            if action is None:
                error.add_note(f"A reset of {name} shows real numbers, so its likelihood gets action=None.")
            raise
        if len(logs) != len(states) or not (logs < np.inf).all():
            raise ValueError(
                f"{name}'s likelihood of the observation {observation!r} after action {action} should be "
                "one finite number, at least 0"
            )
        return logs

    def own_log_likelihoods(self, action: Any, states: Sequence[Any], seen: Sequence[Any]) -> np.ndarray:
        """Of the observation that was drawn with each state."""
        pairs = zip(states, seen, strict=True)
        logs = np.concatenate([self.log_likelihoods(action, [state], own) for state, own in pairs])
        if logs.min() == -np.inf:
            raise self.zero_likelihood(action)
        return logs

    def zero_likelihood(self, action: Any) -> ValueError:
        return ValueError(
            f"{type(self.model).__name__}'s likelihood is 0 for an observation that it drew itself after "
            f"action {action}. It is given the state after the action; if it underflows, write log_likelihood"
        )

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

    def _are_real(self, observations: Sequence[Any]) -> bool:
        numbers = np.concatenate([gym.spaces.flatten(self.model.observation_space, o) for o in observations])
        return len(np.unique(numbers[numbers % 1 != 0])) > TRIAL_STEPS // 10


def content(state: Any) -> bytes:
    try:
        return pickle.dumps(state)
    except Exception:  # a state may be any value
        return repr(getattr(state, "__dict__", state)).encode()


def weights_of(log_weights: np.ndarray) -> np.ndarray:
    return np.exp(log_weights - log_weights.max())


def resample(states: Sequence[Any], weights: np.ndarray, n: int, rng: np.random.Generator) -> list[Any]:
    """Systematic resampling: each state is drawn as often as its weight says, give or take one."""
    cumulative = np.cumsum(weights, dtype=float)
    points = (rng.random() + np.arange(n)) / n
    picks = np.searchsorted(cumulative[:-1] / cumulative[-1], points, side="right")
    return [states[i] for i in picks.tolist()]
