"""A policy for a system whose state is hidden, written by pomdp-gym. It needs only numpy.

    policy = Policy()
    action = policy.start(readings)
    action = policy.step(action, readings, reward)

`readings` is a dict by column, with None for a missing value. An action is its name in the log.
"""

from __future__ import annotations

import json
from typing import Any

import numpy as np

TABLES = "{}"


class Policy:
    """Keeps a `belief`, the probability of each hidden state, and acts on it."""

    def __init__(self, tables: str | None = None) -> None:
        self._given = given = json.loads(tables or TABLES)
        self.actions, self.columns = given["actions"], list(given["columns"])
        self._start, self._transition, self._emission, self._reward, self._vectors = (
            np.array(given[name]) for name in ("start", "transition", "emission", "reward", "vectors")
        )
        self._events = {tuple(event): number for number, event in enumerate(given["events"])}
        self._channels = [{name: np.array(x) for name, x in channel.items()} for channel in given["channels"]]
        self.belief: np.ndarray | None = None

    def start(self, readings: dict[str, Any] | None = None) -> str:
        """Begin an episode, with what was seen before its first action, if anything."""
        values = self._values(readings or dict.fromkeys(self.columns))
        opening = self._symbol(values) if not np.isnan(values).all() else None
        return self._act(self._start[-1 if opening is None else opening] * self._likelihood(values, -1))

    def step(self, action: Any, readings: dict[str, Any] | None = None, reward: float | None = None) -> str:
        """The next action. `action` is the one that was really taken, and the others followed it."""
        if self.belief is None:
            raise ValueError("call start() first")
        if _name(action) not in self.actions:
            raise ValueError(f"the action is {action!r}; it should be one of {self.actions}")
        taken, values = (
            self.actions.index(_name(action)),
            self._values(readings or dict.fromkeys(self.columns)),
        )
        belief, symbol = self.belief, self._symbol(values)
        if reward is not None and not np.isnan(reward):
            event = taken, symbol, int(np.searchsorted(self._given["reward_edges"], reward))
            if event in self._events:
                belief = belief * self._reward[self._events[event]]
        belief = belief @ self._transition[taken] * self._likelihood(values, taken)
        return self._act(belief if symbol is None else belief * self._emission[taken, symbol])

    def _act(self, weights: np.ndarray) -> str:
        self.belief = weights / weights.sum()
        return self.actions[self._given["choices"][(self.belief @ self._vectors).argmax()]]

    def _values(self, readings: dict[str, Any]) -> np.ndarray:
        """A number for each column. A category that the log never showed counts as missing."""
        if not isinstance(readings, dict) or any(name not in readings for name in self.columns):
            raise ValueError(
                f"the readings should be a dict with {self.columns}; give None for a missing one"
            )
        values = []
        for name, categories in self._given["columns"].items():
            value = readings[name]
            if categories is None:
                values.append(np.nan if value is None else float(value))
            else:
                category = self._given["gap"] if value is None or value != value else _name(value)
                values.append(categories.index(category) if category in categories else np.nan)
        if np.isinf(values).any():
            raise ValueError(f"the readings should be finite; found {readings}")
        return np.array(values, float)

    def _symbol(self, values: np.ndarray) -> int | None:
        """The observation's number, if it is one column of names. Sensors are all one symbol."""
        if not self._given["has_symbols"]:
            return 0
        return None if np.isnan(values[0]) else int(values[0])

    def _likelihood(self, values: np.ndarray, context: int) -> np.ndarray:
        """Of the sensors in each state, after an action or at a start."""
        logs = np.zeros(len(self._vectors))
        for channel in self._channels:
            value, parents = values[channel["column"]], values[channel["parents"].astype(int)]
            if channel["stands_in"]:
                value = value if np.isnan(parents).any() else np.nan
            else:
                value = value - parents @ channel["slopes"]
            if not np.isnan(value):
                table = channel["log_chances"]
                logs += table[context % len(table), np.searchsorted(channel["edges"], value)]
        return np.exp(np.maximum(logs - logs.max(), -40))


def _name(value: Any) -> str:
    return (
        str(int(value))
        if isinstance(value, (float, np.floating)) and value % 1 == 0
        else " ".join(str(value).split())
    )
