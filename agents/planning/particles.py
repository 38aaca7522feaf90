"""A belief as a sample of states, for a model that has no exact one."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, iterate
from scipy.optimize import brentq

from agents.planning.jitter import Support, jittered, real_rows, widened
from agents.planning.sampling import Stepper, resample, weights_of
from pomdp_gym._checks import whole_number
from pomdp_gym.generative import GenerativePOMDP
from pomdp_gym.trackers import Tracker

MAX_PARTICLES = 1_000_000
REPLAY = 100  # the steps that a recovery may sample, for each particle
MAX_HISTORY = 1000  # steps; a longer episode is not replayed
NEAREST = 0.1  # the share of the particles that is kept when none explains an observation
DIVERSE = 0.4  # the share of the particles that should stay distinct, and that a weighting should leave
MAX_STAGES = 30
OWN_OBSERVATIONS, SURPRISE = 20, 15.0  # see `_is_plausible`


class BeliefWarning(RuntimeWarning):
    """No particle explains an observation, so the belief is a guess."""


class Cloud(NamedTuple):
    states: list[Any]  # equally likely
    support: Support | None = None
    fits: bool = True  # whether they explain the last observation


class Particles(NamedTuple):
    cloud: Cloud
    history: tuple[tuple[Any, Any], ...] | None  # (action, observation); None once it is too long
    seed: int  # of the next update


class ParticleBelief(Tracker):
    """A particle filter. The features are the mean and the standard deviation of the `state_features`.

    Particles are weighted by the model's likelihood, or else kept if they drew the same observation. Their
    real numbers are jittered when they grow too alike. When none explains an observation, the episode is
    replayed with fresh and more particles. If that fails too, the nearest are kept, with a `BeliefWarning`.
    """

    def __init__(self, model: GenerativePOMDP, particles: int = 1000, seed: int = 0) -> None:
        self.model, self.particles = model, whole_number("particles", particles, most=MAX_PARTICLES)
        self.seed: Any = whole_number("seed", seed, least=0)
        self.stepper = Stepper(model)

    @property
    def size(self) -> int:  # type: ignore[override]
        return 2 * self.model.n_state_features

    def drawing_from(self, rng: np.random.Generator) -> ParticleBelief:
        """The same filter, in which each episode gets particles of its own."""
        other = copy(self)
        other.seed = rng
        return other

    def start(self, observations: Any) -> np.ndarray:
        seed = int(np.random.default_rng(self.seed).integers(2**63))
        empty = Particles(Cloud([None] * self.particles), (), seed)
        return _column([self._following(empty, None, seen) for seen in self._each(observations)])

    def update(self, state: Any, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        taken = np.array(actions, np.int64)
        each = taken.tolist() if taken.ndim == 1 else taken
        steps = zip(state, each, self._each(observations), strict=True)
        return _column([self._following(*step) for step in steps])

    def features(self, state: Any) -> np.ndarray:
        rows = np.array([self.model.state_features(belief.cloud.states) for belief in state], float)
        return np.hstack([rows.mean(axis=1), rows.std(axis=1)], dtype=np.float32)

    def _following(self, belief: Particles, action: Any, observation: Any) -> Particles:
        rng, history = np.random.default_rng(belief.seed), belief.history
        if history is not None:
            history = (*history, (action, observation)) if len(history) < MAX_HISTORY else None
        cloud = self._filtered(belief.cloud, action, observation, rng)
        if not cloud.fits and history:
            fresh = Cloud([None] * (self.particles * REPLAY // len(history) + 1))
            for step in history:
                fresh = self._filtered(fresh, *step, rng)
                if not fresh.fits:
                    break
            cloud = fresh if fresh.fits else cloud
        if not cloud.fits:
            warnings.warn(
                f"the particle belief of {type(self.model).__name__} has failed: no particle explains an "
                "observation, so what follows rests on a guess. Check that the env is this model, and its "
                "likelihood; or give more particles",
                BeliefWarning,
                stacklevel=1,
            )
        kept = resample(cloud.states, np.ones(len(cloud.states)), self.particles, rng)
        return Particles(cloud._replace(states=kept), history, int(rng.integers(2**63)))

    def _filtered(self, before: Cloud, action: Any, observation: Any, rng: np.random.Generator) -> Cloud:
        """As many states as `before`, one step later."""
        stepper, n = self.stepper, len(before.states)
        if action is None:
            states, seen = stepper.starts(n, rng)
        else:
            states, seen, _ = stepper.steps(before.states, action, rng)
        if not states:  # each one ended the episode, which has gone on
            return before._replace(fits=False)
        support = widened(before.support, real_rows(states))
        if stepper.weighs_starts if action is None else stepper.has_likelihood:
            own = stepper.own_log_likelihoods(action, states[:OWN_OBSERVATIONS], seen[:OWN_OBSERVATIONS])
            log_likelihoods = partial(stepper.log_likelihoods, action, observation=observation)
            weighed, logs, power = _corrected(states, log_likelihoods, support, rng)
            fits, logs = _is_plausible(logs, own), power * logs
        else:
            wanted = stepper.key(observation)
            weighed, logs = states, np.array([0 if stepper.key(each) == wanted else -np.inf for each in seen])
            fits = logs.max() == 0
        if logs.max() > -np.inf:
            states = resample(weighed, weights_of(logs), n, rng)
        else:
            distances = np.array([stepper.distance(each, observation) for each in seen])
            states = resample(states, distances <= np.quantile(distances, NEAREST), n, rng)
        if support.is_continuous.any() and len(np.unique(real_rows(states), axis=0)) < DIVERSE * n:
            states = jittered(states, support, rng)
        return Cloud(states, support, bool(fits))

    def _each(self, observations: Any) -> list[Any]:
        space: gym.Space = batch_space(self.model.observation_space)
        return list(iterate(space, observations))


def _corrected(
    states: list[Any], log_likelihoods: Callable, support: Support, rng: np.random.Generator
) -> tuple[list[Any], np.ndarray, float]:
    """States, their log-likelihoods, and the power of the likelihood that is left to apply.

    A sharp likelihood would leave one particle. So it is applied in stages, each as large as keeps the sample
    diverse, with a jitter between them: progressive correction.
    """
    logs, left = log_likelihoods(states), 1.0
    for _ in range(MAX_STAGES if support.is_continuous.any() else 0):
        possible = logs[logs > -np.inf]
        if not len(possible) or _spare_share(left, possible) >= 0:
            break
        power = brentq(_spare_share, 0, left, (possible,), xtol=1e-300, rtol=0.01, disp=False)
        power = float(np.clip(power, 1e-300, 0.99 * left))
        moved = jittered(resample(states, weights_of(power * logs), len(states), rng), support, rng)
        if (moved_logs := log_likelihoods(moved)).max() == -np.inf:
            break
        states, logs, left = moved, moved_logs, left - power
    return states, logs, left


def _spare_share(power: float, logs: np.ndarray) -> float:
    """By how much the effective share of the sample exceeds `DIVERSE`, under likelihoods to this power."""
    weights = weights_of(power * logs)
    return weights.sum() ** 2 / (weights @ weights) / len(weights) - DIVERSE


def _is_plausible(logs: np.ndarray, own: np.ndarray) -> bool:
    """Whether some particle explains the observation nearly as well as particles explain their `own`.

    With one Gaussian sensor, this fails at about six deviations from the nearest particle.
    """
    return logs.max() > own.min() - SURPRISE - 3 * own.std()


def _column(values: Sequence[Any]) -> np.ndarray:
    return np.fromiter(values, object, len(values))
