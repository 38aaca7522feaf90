"""One Gymnasium environment for any model."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections import defaultdict
from itertools import accumulate
from operator import index
from typing import Any

import gymnasium as gym
import numpy as np

from pomdp_gym._checks import whole_number
from pomdp_gym.model import POMDP

OutcomeTable = tuple[array, list[tuple]]  # the cumulative probabilities but for the last, and the outcomes


class POMDPEnv(gym.Env):
    """Samples a `POMDP`. `info["state"]` holds the true state.

    Unless the model defines an observation at reset, `reset` returns the reserved symbol `n_observations`.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, model: POMDP, render_mode: str | None = None, layout: Any = None) -> None:
        if not isinstance(model, POMDP):
            raise ValueError(f"model is a {type(model).__name__}; it should be a POMDP")
        modes = self.metadata["render_modes"]
        if render_mode is not None and render_mode not in modes:
            raise ValueError(f"render_mode is {render_mode!r}; it should be None or one of {modes}")
        self.model, self.layout = model, layout
        self.render_mode = render_mode
        self.observation_space = gym.spaces.Discrete(
            model.n_observations + (model.initial_observation is None)
        )
        self.action_space = gym.spaces.Discrete(model.n_actions)
        self._state: int | None = None
        # While this is a list, it gets (action, observation, terminated) for a reset and each later step.
        self.trail: list[tuple] | None = None
        # Python's own types are several times faster than numpy's, one item at a time. Made on first use.
        self._tables: defaultdict[int | None, dict[int, OutcomeTable]] = defaultdict(dict)
        self._shared: dict[tuple, tuple] = {}  # equal outcomes are one object, which keeps them in the cache
        state, observation, probability = model.start_outcomes
        self._start = self._table(probability, state, observation)
        self._renderer = None
        if render_mode is not None:
            from pomdp_gym.rendering import Renderer

            self._renderer = Renderer(model, layout, render_mode)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[int, dict]:
        super().reset(seed=None if seed is None else whole_number("seed", seed, least=0))
        thresholds, outcomes = self._start
        state, observation = outcomes[bisect_right(thresholds, self.np_random.random())]
        self._state = state
        if self.trail is not None:
            self.trail[:] = [(None, observation, False)]
        if self._renderer is not None:
            self._renderer.reset(state, observation)
        return observation, {"state": state}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict]:
        try:
            thresholds, outcomes = self._tables[self._state][index(action)]
        except (KeyError, TypeError):
            thresholds, outcomes = self._add_table(action)
        uniform = self._np_random.random()  # type: ignore[union-attr]  # reset has made it
        state, observation, reward, terminated = outcomes[bisect_right(thresholds, uniform)]
        self._state = state
        if self.trail is not None:
            self.trail.append((index(action), observation, terminated))
        if self._renderer is not None:
            self._renderer.step(index(action), state, observation, reward, terminated)
        return observation, reward, terminated, False, {"state": state}

    def render(self) -> Any:
        if self._renderer is None:
            return None
        if self._state is None:
            raise gym.error.ResetNeeded("call reset() before render()")
        return self._renderer.frame()

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name not in ("_tables", "_shared")}

    def __setstate__(self, state: dict) -> None:
        vars(self).update(layout=None, trail=None)  # which an older pickle lacks
        vars(self).update(state, _tables=defaultdict(dict), _shared={})

    def _add_table(self, given: Any) -> OutcomeTable:
        """The first use of a (state, action). Checking here keeps the checks out of later steps."""
        if self._state is None:
            raise gym.error.ResetNeeded("call reset() before step()")
        model, of = self.model, self.model.outcomes
        action = index(given) if np.ndim(given) == 0 and np.asarray(given).dtype.kind in "iu" else -1
        if not 0 <= action < model.n_actions:
            raise ValueError(f"action is {given!r}; it should be an integer from 0 to {model.n_actions - 1}")
        row = action * model.n_states + self._state
        span = slice(model.offsets[row], model.offsets[row + 1])
        columns = (of.probability, of.next_state, of.observation, of.reward, of.terminal)
        table = self._tables[self._state][action] = self._table(*(c[span] for c in columns))
        return table

    def _table(self, probability: np.ndarray, *columns: np.ndarray) -> OutcomeTable:
        outcomes = zip(*(column.tolist() for column in columns), strict=True)
        thresholds = array("d", accumulate(probability[:-1].tolist()))
        return thresholds, [self._shared.setdefault(outcome, outcome) for outcome in outcomes]
