"""A belief as a sample of states, for a model that has no exact one."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from copy import copy
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from agents.planning.sampling import Stepper, resample
from pomdp_gym._checks import whole_number
from pomdp_gym.generative import GenerativePOMDP
from pomdp_gym.trackers import Tracker

MAX_PARTICLES = 1_000_000
REPLAY = 100  # the steps that a recovery may sample, for each particle
MAX_HISTORY = 1000  # steps; a longer episode is not replayed
NEAREST = 0.1  # the share of the particles that is kept when none explains an observation


class Particles(NamedTuple):
    states: list[Any]  # equally likely
    history: tuple[tuple[int | None, Any], ...] | None  # (action, observation); None once it is too long
    seed: int  # of the next update


class ParticleBelief(Tracker):
    """A particle filter. The features are the mean and the standard deviation of the numbers in a state.

    Particles are weighted by the model's likelihood, or else kept if they drew the same observation. When
    none explains it, the episode is replayed with fresh and more particles. If that fails too, those are kept
    whose observations were nearest.
    """

    def __init__(self, model: GenerativePOMDP, particles: int = 1000, seed: int = 0) -> None:
        self.model, self.particles = model, whole_number("particles", particles, most=MAX_PARTICLES)
        self.seed: Any = whole_number("seed", seed, least=0)
        self.stepper = Stepper(model)
        self.size = 2 * len(_numbers(model.sample_start(np.random.default_rng(0))[0]))

    def drawing_from(self, rng: np.random.Generator) -> ParticleBelief:
        """The same filter, in which each episode gets particles of its own."""
        other = copy(self)
        other.seed = rng
        return other

    def start(self, observations: Any) -> np.ndarray:
        empty = Particles([None] * self.particles, (), int(np.random.default_rng(self.seed).integers(2**63)))
        return _column([self._following(empty, None, seen) for seen in self._each(observations)])

    def update(self, state: Any, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        steps = zip(state, np.asarray(actions).tolist(), self._each(observations), strict=True)
        return _column([self._following(*step) for step in steps])

    def features(self, state: Any) -> np.ndarray:
        rows = [[_numbers(each) for each in belief.states] for belief in state]
        if not self.size or any(2 * len(each) != self.size for row in rows for each in row):
            raise ValueError("particles have features only if every state holds the same count of numbers")
        return np.hstack([np.mean(rows, axis=1), np.std(rows, axis=1)], dtype=np.float32)

    def _following(self, belief: Particles, action: int | None, observation: Any) -> Particles:
        rng, history = np.random.default_rng(belief.seed), belief.history
        if history is not None:
            history = (*history, (action, observation)) if len(history) < MAX_HISTORY else None
        states, fits = self._filtered(belief.states, action, observation, rng)
        if not fits and history and (action is not None or not self.stepper.is_continuous):
            fresh: list[Any] = [None] * (self.particles * REPLAY // len(history) + 1)
            for step in history:
                fresh, fits = self._filtered(fresh, *step, rng)
            states = fresh if fits else states
        kept = resample(states, np.ones(len(states)), self.particles, rng)
        return Particles(kept, history, int(rng.integers(2**63)))

    def _filtered(
        self, before: list[Any], action: int | None, observation: Any, rng: np.random.Generator
    ) -> tuple[list[Any], bool]:
        """As many states as `before`, one step later, and whether any explained the observation."""
        stepper = self.stepper
        if action is None:
            states, seen = stepper.starts(len(before), rng)
        else:
            states, seen, _ = stepper.steps(before, action, rng)
        if not states:  # each one ended the episode, which has gone on
            return before, False
        if action is not None and stepper.has_likelihood:
            weights = stepper.likelihoods(action, states, observation)
        else:
            wanted: Hashable = stepper.key(observation)
            weights = np.array([stepper.key(each) == wanted for each in seen], float)
        fits = bool(weights.any())
        if not fits:
            distances = np.array([stepper.distance(each, observation) for each in seen])
            weights = distances <= np.quantile(distances, NEAREST)
        return resample(states, weights, len(before), rng), fits

    def _each(self, observations: Any) -> list[Any]:
        space: gym.Space = batch_space(self.model.observation_space)
        return list(iterate(space, observations))


def _column(values: Sequence[Any]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def _numbers(state: Any) -> list[float]:
    if isinstance(state, int | float | np.number | np.bool_):
        return [float(state)]
    if isinstance(state, np.ndarray):
        return _numbers(state.tolist())
    if isinstance(state, dict):
        return _numbers(list(state.values()))
    return [number for part in state for number in _numbers(part)] if isinstance(state, list | tuple) else []
