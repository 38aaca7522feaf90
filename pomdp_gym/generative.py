"""The one interface of a model: it samples steps. A table is such a model too."""

from __future__ import annotations

import hashlib
import inspect
import math
from abc import ABC, abstractmethod
from copy import copy
from dataclasses import fields, is_dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from pomdp_gym._checks import whole_number
from pomdp_gym.actions import ActionList
from pomdp_gym.trackers import Tracker

MAX_ACTIONS, MAX_JOINT_ACTIONS = 1_000_000, 4096  # of a Discrete, and of a MultiDiscrete space
DIGEST_STEPS = 500


class KnownReturns(NamedTuple):
    """Exact returns: of uniform random actions, of the best policy without memory, and of the best policy."""

    random: float
    blind: float
    best: float


class Lookahead(NamedTuple):
    """One step from a belief. A branch is an action with an observation after which the episode goes on."""

    rewards: np.ndarray  # [A], expected; -inf for an action that a search should leave out
    actions: np.ndarray  # [B], of each branch, in ascending order
    probabilities: np.ndarray  # [B], given the action
    beliefs: Any  # [B], each in any form that `lookahead` takes
    lower: np.ndarray  # [B], a lower bound on each belief's value, such as a simple policy's
    upper: np.ndarray  # [B], an upper bound; both may be estimates


class GenerativePOMDP(ABC):
    """A POMDP given as a simulator. Set `n_actions` and `observation_space`, and write the two samplers.

    A state is any value. No method changes a state or the model, and all randomness comes from `rng`.
    The other methods are optional. In place of `n_actions`, `action_space` may be a `MultiDiscrete`:
    an action is then an array with a number for each part.
    """

    observation_space: gym.Space
    discount: float = 0.95
    tracker: Tracker | None = None
    """The exact belief, if it has a compact form."""

    @cached_property
    def n_actions(self) -> int:
        return count_actions(self.action_space)

    @cached_property
    def action_space(self) -> Any:
        return gym.spaces.Discrete(self.n_actions)

    @abstractmethod
    def sample_start(self, rng: np.random.Generator) -> tuple[Any, Any]:
        """The first state and observation of an episode."""

    @abstractmethod
    def sample_step(self, state: Any, action: Any, rng: np.random.Generator) -> tuple[Any, Any, float, bool]:
        """The next state, the observation, the reward, and whether the episode terminated."""

    def state_features(self, states: Any) -> np.ndarray:
        """A list or an array of true states as float32 [n, F], for privileged learning.

        By default these are the numbers in each state, which may be nested in tuples, dicts and dataclasses.
        """
        try:
            is_numeric = isinstance(states, np.ndarray) and states.dtype.kind in "biuf"
            rows = states if is_numeric else [_numbers(state) for state in states]
            return np.array(rows, np.float32).reshape(len(states), -1)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"the states of {type(self).__name__} are not each the same count of numbers; "
                "give it a method state_features(states) that returns an array with a row for each"
            ) from error

    @property
    def n_state_features(self) -> int:
        return self.state_features([self.sample_start(np.random.default_rng(0))[0]]).shape[1]

    def likelihood(self, action: Any, state: Any, observation: Any) -> float:
        """The probability, or the density, of `observation` when `action` has led to `state`.

        If a reset shows real numbers that vary, it is asked about those too, with `action=None`.
        """
        raise NotImplementedError(f"{type(self).__name__} has no likelihood")

    def log_likelihood(self, action: Any, state: Any, observation: Any) -> float:
        """The logarithm of `likelihood`. Write it in place of that one if many sensors would underflow."""
        likelihood = self.likelihood(action, state, observation)
        return math.log(likelihood) if likelihood > 0 else -math.inf if likelihood == 0 else math.nan

    def action_mask(self, state: Any) -> np.ndarray:
        """Which actions are allowed, [A]. Agents see this, so it should follow from what they have seen.

        For a `MultiDiscrete`, the masks of the parts stand side by side, as in sb3-contrib.
        """
        return np.ones(mask_size(self), bool)

    def rollout_action(self, state: Any, rng: np.random.Generator) -> Any:
        """A quick policy, by whose return the online planner values the leaves of its tree."""
        raise NotImplementedError(f"{type(self).__name__} has no rollout policy")

    def sample_belief(self, belief: Any, rng: np.random.Generator) -> Any:
        """A state drawn from `belief`, which is one episode's row of the tracker's state."""
        raise NotImplementedError(f"{type(self).__name__} cannot sample from its belief")

    def lookahead(self, belief: Any, rng: np.random.Generator) -> Lookahead:
        """All that can follow `belief`, which spares the online planner its particles and rollouts."""
        raise NotImplementedError(f"{type(self).__name__} has no lookahead")

    def known_returns(self, horizon: int | None, discount: float) -> KnownReturns | None:
        """The reference returns for episodes of at most `horizon` steps, if they have a closed form."""
        return None

    def describe(self, state: Any) -> str:
        """The state as text, for `render_mode="ansi"`."""
        return str(state)

    def picture(self, state: Any, belief: Any) -> np.ndarray:
        """An RGB image, uint8 [H, W, 3]. `belief` is this episode's row of the tracker's state, or None."""
        raise NotImplementedError(f"{type(self).__name__} has no picture")

    def offers(self, method: str) -> bool:
        """Whether this model has written an optional method."""
        return overrides(self, GenerativePOMDP, method)

    @property
    def digest(self) -> str:
        """A SHA-256, in hexadecimal, of the class, its spaces, and a fixed sample of random play."""
        content = hashlib.sha256(f"{self.__class__.__qualname__} {GenerativePOMDP.__repr__(self)}".encode())
        rng, actions, terminated = np.random.default_rng(0), ActionList(self.action_space), True
        for _ in range(DIGEST_STEPS):
            if terminated:
                state, _ = self.sample_start(rng)
            action = actions[rng.choice(np.flatnonzero(actions.allowed(self.action_mask(state), 1)))]
            state, observation, reward, terminated = checked_step(self, state, action, rng)
            numbers = np.asarray(gym.spaces.flatten(self.observation_space, observation), float)
            content.update(np.append(numbers, [reward, terminated]).astype("<f4").tobytes())
        return content.hexdigest()

    def __repr__(self) -> str:
        sizes = f"{self.n_actions} actions, observations in {self.observation_space}"
        return f"{type(self).__name__}(no table, {sizes}, discount {self.discount:g})"


class BatchedPOMDP(GenerativePOMDP):
    """A simulator written for many episodes at once, from which the samplers for one follow.

    States are one numeric array with a row for each episode, and so are observations.
    """

    @abstractmethod
    def sample_starts(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The first states and observations of `n` episodes."""

    @abstractmethod
    def sample_steps(
        self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The next states, observations, rewards and `terminated`.

        A vector env may step a state once after its episode ended, and ignores the result.
        """

    def action_masks(self, states: np.ndarray) -> np.ndarray:
        """`action_mask` of each state, [n, A]."""
        return np.ones((len(states), mask_size(self)), bool)

    def sample_start(self, rng: np.random.Generator) -> tuple[Any, Any]:
        states, observations = self.sample_starts(1, rng)
        return states[0], observations[0]

    def sample_step(self, state: Any, action: Any, rng: np.random.Generator) -> tuple[Any, Any, float, bool]:
        states, seen, rewards, terminated = self.sample_steps(np.array([state]), np.array([action]), rng)
        return states[0], seen[0], float(rewards[0]), bool(terminated[0])

    def action_mask(self, state: Any) -> np.ndarray:
        return self.action_masks(np.array([state]))[0]

    def offers(self, method: str) -> bool:
        names = (method, "action_masks") if method == "action_mask" else (method,)
        return overrides(self, BatchedPOMDP, *names)


def with_discount(model: GenerativePOMDP, discount: float) -> GenerativePOMDP:
    other = copy(model)
    object.__setattr__(other, "discount", float(discount))  # its class may be frozen
    return other


def overrides(model: Any, base: type, *methods: str) -> bool:
    """Whether the model's class, or the model itself, has replaced any of these methods of `base`."""
    return any(m in vars(model) or getattr(type(model), m) is not getattr(base, m) for m in methods)


def is_batched(model: Any) -> bool:
    """Whether the batched samplers say all: a subclass may have replaced those for one episode."""
    single = ("sample_start", "sample_step", "action_mask")
    return isinstance(model, BatchedPOMDP) and not overrides(model, BatchedPOMDP, *single)


def count_actions(space: Any) -> int:
    return int(space.n) if isinstance(space, gym.spaces.Discrete) else math.prod(space.nvec.tolist())


def mask_size(model: GenerativePOMDP) -> int:
    space = model.action_space
    return int(space.n if isinstance(space, gym.spaces.Discrete) else space.nvec.sum())


def _check_actions(model: GenerativePOMDP) -> None:
    name = type(model).__name__
    if not overrides(model, GenerativePOMDP, "action_space"):
        count = model.n_actions if overrides(model, GenerativePOMDP, "n_actions") else None
        whole_number(f"{name}.n_actions", count, most=MAX_ACTIONS)
        return
    space = model.action_space
    is_joint = isinstance(space, gym.spaces.MultiDiscrete) and space.nvec.ndim == 1
    if not (is_joint or isinstance(space, gym.spaces.Discrete)) or space.start.any():
        raise ValueError(
            f"{name}.action_space is {space!r}; it should be a Discrete or a flat MultiDiscrete that counts "
            "from 0. For real actions, list the values that matter, or write a Gymnasium env"
        )
    most = MAX_JOINT_ACTIONS if is_joint else MAX_ACTIONS
    if whole_number(f"the number of {name}'s actions", count_actions(space), most=most) != model.n_actions:
        raise ValueError(f"{name} has n_actions={model.n_actions!r} and the action_space {space}; keep one")


def check_declarations(model: GenerativePOMDP) -> None:
    name = type(model).__name__
    _check_actions(model)
    if not isinstance(space := getattr(model, "observation_space", None), gym.Space):
        raise ValueError(f"{name}.observation_space is {space!r}; it should be a Gymnasium space")
    if not (isinstance(model.discount, Real) and 0 <= float(model.discount) <= 1):
        raise ValueError(f"{name}.discount is {model.discount!r}; it should lie in [0, 1]")
    tracker = inspect.getattr_static(model, "tracker")  # a table makes its own only when it is needed
    if not (isinstance(tracker, cached_property) or isinstance(model.tracker, Tracker | None)):
        raise ValueError(f"{name}.tracker is {model.tracker!r}; it should be a Tracker, or None")


def checked_start(model: GenerativePOMDP, rng: np.random.Generator) -> tuple[Any, Any]:
    """`sample_start`, with a clear error for a result of the wrong form."""
    result = model.sample_start(rng)
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise _wrong(model, "sample_start", repr(result), "a state and an observation")
    return result[0], _observation(model, "sample_start", result[1])


def checked_step(
    model: GenerativePOMDP, state: Any, action: Any, rng: np.random.Generator
) -> tuple[Any, Any, float, bool]:
    """`sample_step`, with a clear error for a result of the wrong form."""
    result = model.sample_step(state, action, rng)
    if not (isinstance(result, tuple | list) and len(result) == 4):
        raise _wrong(model, "sample_step", repr(result), "a state, an observation, a reward and terminated")
    following, observation, reward, terminated = result
    if not (isinstance(reward, Real | np.bool_) and math.isfinite(reward)):
        raise _wrong(model, "sample_step", f"the reward {reward!r} for action {action}", "a finite number")
    if np.ndim(terminated) or terminated not in (True, False):
        raise _wrong(model, "sample_step", f"terminated={terminated!r}", "True or False")
    return following, _observation(model, "sample_step", observation), float(reward), bool(terminated)


def checked_mask(model: GenerativePOMDP, state: Any) -> np.ndarray:
    """`action_mask`, with a clear error for a result of the wrong form."""
    mask = np.asarray(model.action_mask(state))
    if mask.shape != (mask_size(model),) or (mask.dtype != bool and not np.isin(mask, (0, 1)).all()):
        raise _wrong(model, "action_mask", repr(mask), f"{mask_size(model)} booleans")
    return mask.astype(bool)


def _numbers(state: Any) -> list:
    if isinstance(state, int | float | np.number | np.bool_):
        return [state]
    if isinstance(state, np.ndarray):
        return _numbers(state.ravel().tolist())
    if isinstance(state, dict):
        state = [state[key] for key in sorted(state, key=str)]
    elif is_dataclass(state):
        state = [getattr(state, each.name) for each in fields(state)]
    elif not isinstance(state, list | tuple):
        raise TypeError(f"{state!r} is not a number")
    return [number for part in state for number in _numbers(part)]


def _observation(model: GenerativePOMDP, method: str, given: Any) -> Any:
    try:
        observation = _in_form_of(model.observation_space, given)
        if observation in model.observation_space:
            return observation
    except (TypeError, ValueError, KeyError, IndexError):
        pass
    raise _wrong(model, method, f"the observation {given!r}", f"one in {model.observation_space}")


def _in_form_of(space: gym.Space, value: Any) -> Any:
    """With the space's own types, where that changes no symbol."""
    if isinstance(space, gym.spaces.Dict):
        return {name: _in_form_of(space[name], part) for name, part in dict(value).items()}
    if isinstance(space, gym.spaces.Tuple):
        return tuple(map(_in_form_of, space, value)) if len(value) == len(space) else value
    if space.dtype is None or space.dtype.kind not in "biuf":
        return value
    array = np.array(value, space.dtype)
    if not (np.isfinite(array).all() if space.dtype.kind == "f" else (array == value).all()):
        raise ValueError
    return int(array) if isinstance(space, gym.spaces.Discrete) and not array.ndim else array


def _wrong(model: GenerativePOMDP, method: str, found: str, wanted: str) -> ValueError:
    return ValueError(f"{type(model).__name__}.{method} returned {found}; it should return {wanted}")
