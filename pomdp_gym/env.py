"""One Gymnasium environment for any model."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from itertools import accumulate
from operator import index
from typing import Any

import gymnasium as gym
import numpy as np

from pomdp_gym._checks import whole_number
from pomdp_gym.generative import (
    GenerativePOMDP,
    check_declarations,
    checked_mask,
    checked_start,
    checked_step,
)
from pomdp_gym.model import POMDP

Model = POMDP | GenerativePOMDP
OutcomeTable = tuple[array, list[tuple]]  # the cumulative probabilities but for the last, and the outcomes


class POMDPEnv(gym.Env):
    """Samples a `POMDP` or a `GenerativePOMDP`. `info["state"]` holds the true state.

    Unless a `POMDP` defines an observation at reset, `reset` returns the reserved symbol `n_observations`.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, model: Model, render_mode: str | None = None, layout: Any = None) -> None:
        if not isinstance(model, Model):
            found = f"the class {model.__name__}" if isinstance(model, type) else f"a {type(model).__name__}"
            raise ValueError(f"model is {found}; it should be a POMDP, or an instance of a GenerativePOMDP")
        modes = self.metadata["render_modes"]
        if render_mode is not None and render_mode not in modes:
            raise ValueError(f"render_mode is {render_mode!r}; it should be None or one of {modes}")
        self.model: Any = model
        self.render_mode, self.layout = render_mode, layout
        self._state: Any = None
        self._started = False
        # While this is a list, it gets (action, observation, terminated, reward) for a reset and a step.
        self.trail: list[tuple] | None = None
        # Python's own types are several times faster than numpy's, one item at a time. Made on first use.
        self._tables: defaultdict[int | None, dict[int, OutcomeTable]] = defaultdict(dict)
        self._shared: dict[tuple, tuple] = {}  # equal outcomes are one object, which keeps them in the cache
        self._start: OutcomeTable | None = None
        if isinstance(model, POMDP):
            state, observation, probability = model.start_outcomes
            self._start = self._table(probability, state, observation)
        check_declarations(model)
        # Copies, since a space has a generator of its own.
        self.observation_space = deepcopy(model.observation_space)
        self.action_space = deepcopy(model.action_space)
        self._renderer: Any = None
        if render_mode is not None:
            from pomdp_gym.rendering import make_renderer

            self._renderer = make_renderer(model, layout, render_mode)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        super().reset(seed=None if seed is None else whole_number("seed", seed, least=0))
        if self._start is None:
            state, observation = checked_start(self.model, self.np_random)
        else:
            thresholds, outcomes = self._start
            state, observation = outcomes[bisect_right(thresholds, self.np_random.random())]
        self._state, self._started = state, True
        if self.trail is not None:
            self.trail[:] = [(None, observation, False, 0.0)]
        if self._renderer is not None:
            self._renderer.reset(state, observation)
        return observation, {"state": state}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if self._start is None:
            action = self._checked(action)
            outcome = checked_step(self.model, self._state, action, self.np_random)
        else:
            try:
                thresholds, outcomes = self._tables[self._state][action := index(action)]
            except (KeyError, TypeError):
                thresholds, outcomes = self._add_table(action := self._checked(action))
            uniform = self._np_random.random()  # type: ignore[union-attr]  # reset has made it
            outcome = outcomes[bisect_right(thresholds, uniform)]
        state, observation, reward, terminated = outcome
        self._state = state
        if self.trail is not None:
            self.trail.append((action, observation, terminated, reward))
        if self._renderer is not None:
            self._renderer.step(action, state, observation, reward, terminated)
        return observation, reward, terminated, False, {"state": state}

    @property
    def action_masks(self) -> Callable[[], np.ndarray]:
        """A method that gives the allowed actions, as sb3-contrib expects. Only a model with masks has it."""
        return if_masked(self.model, self._action_masks)

    def state_features(self) -> np.ndarray:
        """The model's features of the true state, [F]."""
        self._check_started("state_features")
        return self.model.state_features([self._state])[0]

    def render(self) -> Any:
        if self._renderer is None:
            return None
        self._check_started("render")
        return self._renderer.frame()

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name not in ("_tables", "_shared")}

    def __setstate__(self, state: dict) -> None:
        vars(self).update(state, _tables=defaultdict(dict), _shared={})

    def _action_masks(self) -> np.ndarray:
        self._check_started("action_masks")
        return checked_mask(self.model, self._state)

    def _check_started(self, method: str) -> None:
        if not self._started:
            raise gym.error.ResetNeeded(f"call reset() before {method}()")

    def _checked(self, given: Any) -> Any:
        self._check_started("step")
        if self.action_space.shape:
            if np.asarray(given).dtype.kind not in "iu" or np.array(given, np.int64) not in self.action_space:
                raise ValueError(f"action is {given!r}; it should be one in {self.action_space}")
            return np.array(given, np.int64)
        action = index(given) if np.ndim(given) == 0 and np.asarray(given).dtype.kind in "iu" else -1
        count = self.model.n_actions
        if not 0 <= action < count:
            raise ValueError(f"action is {given!r}; it should be an integer from 0 to {count - 1}")
        return action

    def _add_table(self, action: int) -> OutcomeTable:
        """The first use of a (state, action). Only that is checked, which keeps later steps fast."""
        model, of = self.model, self.model.outcomes
        row = action * model.n_states + self._state
        span = slice(model.offsets[row], model.offsets[row + 1])
        columns = (of.probability, of.next_state, of.observation, of.reward, of.terminal)
        table = self._tables[self._state][action] = self._table(*(c[span] for c in columns))
        return table

    def _table(self, probability: np.ndarray, *columns: np.ndarray) -> OutcomeTable:
        outcomes = zip(*(column.tolist() for column in columns), strict=True)
        thresholds = array("d", accumulate(probability[:-1].tolist()))
        return thresholds, [self._shared.setdefault(outcome, outcome) for outcome in outcomes]


def has_masks(model: Model) -> bool:
    return model.offers("action_mask")


def if_masked(model: Model, method: Callable[[], np.ndarray]) -> Callable[[], np.ndarray]:
    """Libraries ask `hasattr` whether an env has masks, so one without any must lack the method."""
    if not has_masks(model):
        raise AttributeError("this env's model has no action_mask")
    return method
