"""Many episodes of one model at once: the core of both vector envs and of `evaluate`."""

from __future__ import annotations

import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from numpy.typing import ArrayLike

from pomdp_gym._checks import MAX_ENVS, MAX_SHOWN, MAX_WINDOW, time_limit, whole_number
from pomdp_gym.env import POMDPEnv
from pomdp_gym.model import POMDP
from pomdp_gym.simulator import filter_batch, make_tables, start_batch, step_batch
from pomdp_gym.wrappers import BeliefObservation, StateObservation, WindowObservation


class EnvBatch:
    """`num_envs` episodes. None restarts by itself: Gymnasium and SB3 disagree on when it should."""

    def __init__(
        self,
        model: POMDP,
        num_envs: int,
        max_episode_steps: int | None = None,
        observe: str = "observation",
        window_size: int = 4,
        include_actions: bool = True,
        one_hot: bool = False,
    ) -> None:
        single = observing(POMDPEnv(model), observe, window_size, include_actions, one_hot)
        self.observation_space, self.action_space = single.observation_space, single.action_space
        self.model, self.observe, self.num_envs = (
            model,
            observe,
            whole_number("num_envs", num_envs, most=MAX_ENVS),
        )
        shown = self.num_envs * math.prod(single.observation_space.shape or ())
        whole_number(f"num_envs × the size of a {observe}", shown, most=MAX_SHOWN)
        self.max_episode_steps = time_limit(max_episode_steps)
        self.arguments = batch_arguments(single) or {}
        self.arguments["max_episode_steps"] = self.max_episode_steps
        self.rng = np.random.default_rng()
        self._tables = make_tables(model)
        self._now = np.zeros((3, self.num_envs), np.int64)
        self._started = False
        self._memory: _Beliefs | _Windows | None = None
        if observe == "belief":
            self._memory = (_Beliefs if type(model) is POMDP else _SubclassBeliefs)(model, self.num_envs)
        elif observe == "window":
            self._memory = _Windows(model, self.num_envs, window_size, include_actions, one_hot)

    @property
    def states(self) -> np.ndarray:
        return self._now[0]

    @property
    def elapsed(self) -> np.ndarray:
        return self._now[2]

    def observations(self) -> np.ndarray:
        """What each agent sees now, in a fresh array."""
        if self._memory is not None:
            return self._memory.show()
        return self._now[0 if self.observe == "state" else 1].copy()

    def reset(self) -> None:
        self._started = True
        self.restart(np.arange(self.num_envs))

    def restart(self, which: np.ndarray) -> None:
        """Start a new episode in the envs with these indices."""
        self._check_started()
        start_batch(self._tables, which, self.rng.random(len(which)), self._now)
        if self._memory is not None:
            self._memory.restart(which, self._now[1, which])

    def step(self, actions: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Step every env, and return rewards, terminated and truncated."""
        self._check_started()
        actions = np.asarray(actions)
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            found = f"shape {actions.shape} and type {actions.dtype}"
            raise ValueError(f"actions have {found}; they should be {self.num_envs} integers")
        actions, uniforms = np.ascontiguousarray(actions, np.int64), self.rng.random(self.num_envs)
        try:
            result = step_batch(self._tables, actions, uniforms, self._now, self.max_episode_steps or 0)
        except IndexError:
            found = f"{actions.min()} to {actions.max()}"
            raise ValueError(f"actions are {found}; they should be 0 to {self.model.n_actions - 1}") from None
        if self._memory is not None:
            self._memory.update(actions, self._now[1], result[1])
        return result

    def simulation(self) -> tuple:
        """The tables, each env's state, observation and time [3, N], the time limit and the generator."""
        return self._tables, self._now, self.max_episode_steps or 0, self.rng

    def state_dict(self) -> dict[str, Any]:
        """Copies of all that changes, the generator included, as arrays and JSON values."""
        memory = np.empty(0) if self._memory is None else self._memory.values.copy()
        rng = self.rng.bit_generator.state
        return {"rng": rng, "started": self._started, "now": self._now.copy(), "memory": memory}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        now, memory = np.asarray(state["now"]), np.asarray(state["memory"])
        own_memory = np.empty(0) if self._memory is None else self._memory.values
        counts = [[self.model.n_states], [self.model.n_observations + 1]]
        if (now.shape, memory.shape) != (self._now.shape, own_memory.shape) or (now[:2] >= counts).any():
            raise ValueError("the state was saved with another model, number of envs or kind of observation")
        self.rng.bit_generator.state = state["rng"]
        self._started, self._now[:], own_memory[:] = bool(state["started"]), now, memory

    def _check_started(self) -> None:
        if not self._started:
            raise gym.error.ResetNeeded("reset every env first")


Batch = EnvBatch  # only for pickle: vector envs that the first release pickled look this name up


class _Beliefs:
    def __init__(self, model: POMDP, num_envs: int) -> None:
        self.model = model
        self.values = np.zeros((num_envs, model.n_states))

    def restart(self, which: np.ndarray, observations: np.ndarray) -> None:
        if self.model.initial_observation is None:
            self.values[which] = self.model.start
        else:
            joint = self.model.start * self.model.initial_observation.T[observations]
            self.values[which] = joint / joint.sum(axis=1, keepdims=True)

    def update(self, actions: np.ndarray, observations: np.ndarray, terminated: np.ndarray) -> None:
        model = self.model
        filter_batch(model.filter_table, model.n_observations, self.values, actions, observations, terminated)

    def show(self) -> np.ndarray:
        return self.values.astype(np.float32)


class _SubclassBeliefs(_Beliefs):
    """A subclass of POMDP may filter in its own way, so it is asked, as `BeliefObservation` asks it."""

    def restart(self, which: np.ndarray, observations: np.ndarray) -> None:
        for i, observation in zip(which, observations.tolist(), strict=True):
            self.values[i] = self.model.initial_belief(observation)

    def update(self, actions: np.ndarray, observations: np.ndarray, terminated: np.ndarray) -> None:
        for i, step in enumerate(
            zip(actions.tolist(), observations.tolist(), terminated.tolist(), strict=True)
        ):
            self.values[i] = self.model.update_belief(self.values[i].copy(), *step)


class _Windows:
    def __init__(self, model: POMDP, num_envs: int, size: int, include_actions: bool, one_hot: bool) -> None:
        no_observation = model.n_observations + (model.initial_observation is None)
        blank = [model.n_actions, no_observation] if include_actions else [no_observation]
        self.blank, self.width, self.one_hot = np.tile(blank, size), len(blank), one_hot
        self.ends = np.cumsum(self.blank + 1)
        self.values = np.zeros((num_envs, len(self.blank)), np.int64)

    def restart(self, which: np.ndarray, observations: np.ndarray) -> None:
        self.values[which] = self.blank
        self.values[which, -1] = observations

    def update(self, actions: np.ndarray, observations: np.ndarray, terminated: np.ndarray) -> None:
        self.values[:, : -self.width] = self.values[:, self.width :]
        self.values[:, -1] = observations
        if self.width == 2:
            self.values[:, -2] = actions

    def show(self) -> np.ndarray:
        if not self.one_hot:
            return self.values.copy()
        codes = np.zeros((len(self.values), self.ends[-1]), np.float32)
        codes[np.arange(len(codes))[:, None], self.values + (self.ends - self.blank - 1)] = 1
        return codes


def observing(
    env: gym.Env, observe: str, window_size: int, include_actions: bool, one_hot: bool = False
) -> gym.Env:
    """`env` inside the wrapper that `observe` names."""
    if observe == "window":
        return WindowObservation(
            env, whole_number("window_size", window_size, most=MAX_WINDOW), include_actions, one_hot
        )
    if observe not in ("observation", "belief", "state"):
        raise ValueError(f"observe is {observe!r}; it should be 'observation', 'belief', 'window' or 'state'")
    if one_hot:
        raise ValueError(f"one_hot applies to observe='window' only; found observe={observe!r}")
    if observe == "observation":
        return env
    return BeliefObservation(env) if observe == "belief" else StateObservation(env)


def batch_arguments(env: Any) -> dict[str, Any] | None:
    """The arguments, but for `num_envs`, of the `EnvBatch` that behaves like `env`. None if none does."""
    limits: list[int] = []
    views: list[dict[str, Any]] = []
    layers = [env]
    while isinstance(layers[-1], gym.Wrapper):
        layers.append(layers[-1].env)
    *wrappers, inner = layers
    # Exact types, with their own methods: a subclass, or a function set on an instance, may do anything.
    if type(inner) is not POMDPEnv or any({"step", "reset"} & vars(layer).keys() for layer in layers):
        return None
    for wrapper in wrappers:
        if type(wrapper) is TimeLimit:
            limits.append(wrapper._max_episode_steps)
        elif type(wrapper) is WindowObservation:
            window = {"include_actions": wrapper.include_actions, "one_hot": wrapper.one_hot}
            views.append({"observe": "window", "window_size": wrapper.size, **window})
        elif type(wrapper) in (BeliefObservation, StateObservation):
            views.append({"observe": "belief" if type(wrapper) is BeliefObservation else "state"})
        elif type(wrapper) not in (OrderEnforcing, PassiveEnvChecker):
            return None
    if len(views) > 1:
        return None
    view = views[0] if views else {}
    return {"model": inner.model, "max_episode_steps": min(limits, default=None), **view}
