"""Many episodes of one model at once: the core of both vector envs and of `evaluate`."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from numpy.typing import ArrayLike

from pomdp_gym._checks import MAX_ENVS, MAX_SHOWN, MAX_WINDOW, time_limit, whole_number
from pomdp_gym.env import Model, POMDPEnv, has_masks
from pomdp_gym.generative import is_batched, mask_size
from pomdp_gym.model import POMDP
from pomdp_gym.simulator import start_batch, step_batch
from pomdp_gym.wrappers import BeliefObservation, StateObservation, WindowObservation

_OTHER_STATE = "the state was saved with another model, number of envs or kind of observation"


def make_batch(model: Model, num_envs: int, max_episode_steps: int | None = None, **view: Any) -> BaseBatch:
    """The batch for this kind of model. The keywords are those of `observing`."""
    single = single_env(model, **view)
    if batch_arguments(single) is None:
        raise ValueError(
            f"{type(model).__name__} cannot be stepped in one batch: that takes a POMDP or a BatchedPOMDP, "
            "and for a window, Discrete observations; use separate envs"
        )
    return (EnvBatch if isinstance(model, POMDP) else SampledBatch)(single, num_envs, max_episode_steps)


class BaseBatch(ABC):
    """`num_envs` episodes. None restarts by itself: Gymnasium and SB3 disagree on when it should."""

    def __init__(self, single: gym.Env, num_envs: int, max_episode_steps: int | None) -> None:
        self.observation_space, self.action_space = single.observation_space, single.action_space
        self.max_episode_steps = time_limit(max_episode_steps)
        self.arguments = batch_arguments(single) or {}
        self.arguments["max_episode_steps"] = self.max_episode_steps
        self.model, self.observe = self.arguments["model"], self.arguments.get("observe", "observation")
        self.num_envs = whole_number("num_envs", num_envs, most=MAX_ENVS)
        shown = self.num_envs * math.prod(single.observation_space.shape or ())
        whole_number(f"num_envs × the size of a {self.observe}", shown, most=MAX_SHOWN)
        self.rng = np.random.default_rng()
        self._started = False
        self._tracker: Any = None
        self._tracked = np.empty(0)  # the tracker's state
        if isinstance(single, WindowObservation):
            self._tracker, self._show = single.tracker, single.show
        elif self.observe == "belief":
            self._tracker = self.model.tracker
            self._show = self._tracker.features
        if self._tracker is not None:
            _, seen = self.model.sample_starts(self.num_envs, np.random.default_rng(0))
            self._tracked = np.array(self._tracker.start(seen))

    @property
    @abstractmethod
    def states(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def elapsed(self) -> np.ndarray: ...

    @abstractmethod
    def observations(self) -> np.ndarray:
        """What each agent sees now, in a fresh array."""

    @abstractmethod
    def restart(self, which: np.ndarray) -> None:
        """Start a new episode in the envs with these indices."""

    @abstractmethod
    def step(self, actions: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Step every env, and return rewards, terminated and truncated."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Copies of all that changes, the generator included, as arrays and JSON values."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def reset(self) -> None:
        self._started = True
        self.restart(np.arange(self.num_envs))

    def action_masks(self) -> np.ndarray:
        """The actions that each env allows, [N, A]."""
        self._check_started()
        if has_masks(self.model):
            return np.array(self.model.action_masks(self.states), bool)
        return np.ones((self.num_envs, mask_size(self.model)), bool)

    def state_features(self) -> np.ndarray:
        """The model's features of each env's true state, [N, F]."""
        self._check_started()
        return self.model.state_features(self.states)

    def _check_started(self) -> None:
        if not self._started:
            raise gym.error.ResetNeeded("reset every env first")

    def _as_actions(self, given: ArrayLike) -> np.ndarray:
        self._check_started()
        actions, shape = np.asarray(given), (self.num_envs, *(self.action_space.shape or ()))
        if actions.shape != shape or actions.dtype.kind not in "iu":
            found = f"shape {actions.shape} and type {actions.dtype}"
            raise ValueError(f"actions have {found}; they should be {' × '.join(map(str, shape))} integers")
        return np.ascontiguousarray(actions, np.int64)

    def _out_of_range(self, actions: np.ndarray) -> ValueError:
        found = f"{actions.min()} to {actions.max()}"
        wanted = f"in {self.action_space}" if self.action_space.shape else f"0 to {self.model.n_actions - 1}"
        return ValueError(f"actions are {found}; they should be {wanted}")


class EnvBatch(BaseBatch):
    """Episodes of a table, stepped in one compiled call."""

    def __init__(self, single: gym.Env, num_envs: int, max_episode_steps: int | None) -> None:
        super().__init__(single, num_envs, max_episode_steps)
        self._tables = self.model.sampling_tables
        self._now = np.zeros((3, self.num_envs), np.int64)

    @property
    def states(self) -> np.ndarray:
        return self._now[0]

    @property
    def elapsed(self) -> np.ndarray:
        return self._now[2]

    def observations(self) -> np.ndarray:
        if self._tracker is not None:
            return self._show(self._tracked)
        return self._now[0 if self.observe == "state" else 1].copy()

    def restart(self, which: np.ndarray) -> None:
        self._check_started()
        start_batch(self._tables, which, self.rng.random(len(which)), self._now)
        if self._tracker is not None and len(which):
            self._tracked[which] = self._tracker.start(self._now[1, which])

    def step(self, actions: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        actions, uniforms = self._as_actions(actions), self.rng.random(self.num_envs)
        try:
            result = step_batch(self._tables, actions, uniforms, self._now, self.max_episode_steps or 0)
        except IndexError:
            raise self._out_of_range(actions) from None
        if self._tracker is not None:
            self._tracked = self._tracker.follow(self._tracked, actions, self._now[1], *result[:2])
        return result

    def simulation(self) -> tuple:
        """The tables, each env's state, observation and time [3, N], the time limit and the generator."""
        return self._tables, self._now, self.max_episode_steps or 0, self.rng

    def state_dict(self) -> dict[str, Any]:
        rng, memory = self.rng.bit_generator.state, self._tracked.copy()
        return {"rng": rng, "started": self._started, "now": self._now.copy(), "memory": memory}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        now, memory = np.asarray(state["now"]), np.asarray(state["memory"])
        counts = [[self.model.n_states], [self.model.n_observations + 1]]
        if (now.shape, memory.shape) != (self._now.shape, self._tracked.shape) or (now[:2] >= counts).any():
            raise ValueError(_OTHER_STATE)
        self.rng.bit_generator.state = state["rng"]
        self._started = bool(state["started"])
        self._now[:], self._tracked[:] = now, memory


class SampledBatch(BaseBatch):
    """Episodes of a `BatchedPOMDP`."""

    def __init__(self, single: gym.Env, num_envs: int, max_episode_steps: int | None) -> None:
        super().__init__(single, num_envs, max_episode_steps)
        self._rows = self._first_rows(self.num_envs, np.random.default_rng(0))  # for their shapes

    @property
    def states(self) -> np.ndarray:
        return self._rows["states"]

    @property
    def elapsed(self) -> np.ndarray:
        return self._rows["elapsed"]

    def observations(self) -> np.ndarray:
        if self._tracker is not None:
            return np.array(self._show(self._tracked), self.observation_space.dtype)
        return self._rows["observations"].copy()

    def restart(self, which: np.ndarray) -> None:
        self._check_started()
        if len(which):
            first = self._first_rows(len(which), self.rng)
            for name, rows in first.items():
                # A simulator may start with whole numbers and go on with real ones, or the other way round.
                self._rows[name] = self._rows[name].astype(np.result_type(self._rows[name], rows), copy=False)
                self._rows[name][which] = rows
            if self._tracker is not None:
                self._tracked[which] = self._tracker.start(first["observations"])

    def step(self, actions: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        actions, rows = self._as_actions(actions), self._rows
        if not _all_within(self.action_space, actions):
            raise self._out_of_range(actions)
        states, seen, rewards, terminated = self.model.sample_steps(self.states, actions, self.rng)
        seen, rewards = self._checked(seen, self.num_envs), np.array(rewards, float)
        terminated = np.array(terminated, bool)
        if not (rewards.shape == terminated.shape == (self.num_envs,) and np.isfinite(rewards).all()):
            name = type(self.model).__name__
            raise ValueError(f"{name}.sample_steps should return a finite reward and a flag for each state")
        if self._tracker is not None:
            self._tracked[:] = self._tracker.follow(self._tracked, actions, seen, rewards, terminated)
        rows.update(
            states=np.require(states, requirements=["O", "W"]), observations=seen, elapsed=self.elapsed + 1
        )
        return rewards, terminated, self.elapsed >= (self.max_episode_steps or math.inf)

    def state_dict(self) -> dict[str, Any]:
        arrays = {name: rows.copy() for name, rows in self._arrays().items()}
        return {"rng": self.rng.bit_generator.state, "started": self._started, **arrays}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if any(np.shape(state.get(name, ())) != rows.shape for name, rows in self._arrays().items()):
            raise ValueError(_OTHER_STATE)
        self.rng.bit_generator.state, self._started = state["rng"], bool(state["started"])
        for name, rows in self._arrays().items():
            rows[:] = np.asarray(state[name])

    def _arrays(self) -> dict[str, np.ndarray]:
        tracked = {"beliefs" if self.observe == "belief" else "memory": self._tracked}
        return self._rows | ({} if self._tracker is None else tracked)

    def _first_rows(self, n: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        states, seen = self.model.sample_starts(n, rng)
        seen = self._checked(seen, n)
        return {"states": np.array(states), "observations": seen, "elapsed": np.zeros(n, np.int64)}

    def _checked(self, observations: ArrayLike, n: int) -> np.ndarray:
        space = self.model.observation_space
        seen = np.array(observations, space.dtype)
        is_whole = seen.dtype.kind == "f" or np.array_equal(seen, observations)  # no symbol was rounded
        if seen.shape != (n, *space.shape) or not (is_whole and _all_within(space, seen)):
            name = type(self.model).__name__
            raise ValueError(f"{name} gave the observations {observations!r}; it should give {n} in {space}")
        return seen


def _all_within(space: Any, values: np.ndarray) -> bool:
    if isinstance(space, spaces.Box):
        return bool((np.isfinite(values) & (space.low <= values) & (values <= space.high)).all())
    if isinstance(space, spaces.MultiBinary):
        return bool(((values == 0) | (values == 1)).all())
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return bool(((space.start <= values) & (values < space.start + counts)).all())


def single_env(model: Model, max_episode_steps: int | None = None, **view: Any) -> gym.Env:
    """The env that `model_arguments` describes."""
    env: gym.Env = POMDPEnv(model)
    return observing(TimeLimit(env, max_episode_steps) if max_episode_steps else env, **view)


def observing(
    env: gym.Env,
    observe: str = "observation",
    window_size: int = 4,
    include_actions: bool = True,
    one_hot: bool = False,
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
    """The arguments of `make_batch`, but for `num_envs`, for a batch like `env`. None if there is none."""
    arguments = model_arguments(env)
    if arguments is None or isinstance(arguments["model"], POMDP):
        return arguments
    space = arguments["model"].observation_space
    if arguments.get("observe") == "window":
        fits = isinstance(space, spaces.Discrete) and space.start == 0
    else:
        fits = isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Box)
    return arguments if fits and is_batched(arguments["model"]) else None


def model_arguments(env: Any) -> dict[str, Any] | None:
    """The model, time limit and view of `env`. None unless they say all that it does."""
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
