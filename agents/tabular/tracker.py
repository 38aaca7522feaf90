"""A table's memory as a `Tracker`."""

import math
from typing import Any

import numpy as np

from agents.core.spaces import Symbols
from agents.tabular.agent_state import StateUpdate
from pomdp_gym.trackers import Tracker


class TableTracker(Tracker):
    """The state is [n, 2]: the phase, and the agent state z.

    The features are one-hot codes of the phase, if there are several, and of z, or of each step of a window.
    """

    is_finite = True

    def __init__(self, memory: StateUpdate, period: int, symbols: Symbols, first_action: int) -> None:
        self._memory, self._period, self._symbols, self._first_action = memory, period, symbols, first_action
        n_digits = round(math.log(memory.size, memory.shift)) if memory.shift else 1
        self._digit_sizes = [memory.shift or memory.size] * n_digits
        self._n_phase_features = period if period > 1 else 0
        self.size = self._n_phase_features + sum(self._digit_sizes)

    def start(self, observations: Any) -> np.ndarray:
        z = self._memory.initial[self._symbols.numbers(observations).ravel()]
        return np.column_stack([np.zeros_like(z), z])

    def update(self, state: np.ndarray, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        phase, z = state.T
        seen, taken = self._symbols.numbers(observations).ravel(), np.ravel(actions) - self._first_action
        return np.column_stack([(phase + 1) % self._period, self._memory.after(z, seen, taken)])

    def features(self, state: np.ndarray) -> np.ndarray:
        phase, z = state.T
        digits = zip(np.unravel_index(z, self._digit_sizes), self._digit_sizes, strict=True)
        parts: list[tuple[Any, int]] = [(phase, self._n_phase_features), *digits]
        codes = [value[:, None] == np.arange(size) for value, size in parts]
        return np.concatenate(codes, axis=1, dtype=np.float32)
