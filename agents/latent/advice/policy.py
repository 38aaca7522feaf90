"""A policy for a system whose state is hidden, written by pomdp-gym. It needs only numpy.

    policy = Policy()
    action = policy.start(readings)
    action = policy.step(action, readings, reward)

`readings` is a dict by column, with None for a missing value. An action is its name in the log.
If the log has costs, give `cost=` in place of the reward.
"""

from __future__ import annotations

import json
import re
import unicodedata
import warnings
from typing import Any

import numpy as np

TABLES = "{}"
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"}
MISSING_NUMBER = MISSING | {"none", "-", "\u2013", "\u2014", "?", "."}
FLAGS = {"true": ("true", "t", "1", "yes"), "false": ("false", "f", "0", "no")}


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

    def step(
        self, action: Any, readings: dict[str, Any] | None = None, reward: Any = None, *, cost: Any = None
    ) -> str:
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
        if not np.isnan(paid := self._paid(reward, cost)):
            event = taken, symbol, int(np.searchsorted(self._given["reward_edges"], paid))
            if event in self._events:
                belief = belief * self._reward[self._events[event]]
        belief = belief @ self._transition[taken] * self._likelihood(values, taken)
        return self._act(belief if symbol is None else belief * self._emission[taken, symbol])

    def _paid(self, reward: Any, cost: Any) -> float:
        """The reward, or NaN. A cost in its place would mislead the belief."""
        if cost is not None:
            return -_number("cost", cost)
        paid, (worst, best) = _number("reward", reward), self._given["reward_range"]
        if self._given["is_cost"] and paid > best and worst <= -paid <= best:
            raise ValueError(f"the log has costs, so give cost={paid:g} or reward={-paid:g}")
        return paid

    def _act(self, weights: np.ndarray) -> str:
        self.belief = weights / weights.sum()
        return self.actions[self._given["choices"][(self.belief @ self._vectors).argmax()]]

    def _values(self, readings: dict[str, Any]) -> np.ndarray:
        """A number for each column, or NaN."""
        if not isinstance(readings, dict) or any(name not in readings for name in self.columns):
            raise ValueError(
                f"the readings should be a dict with {self.columns}; give None for a missing one"
            )
        values = []
        for name, categories in self._given["columns"].items():
            is_missing = _name(readings[name]).lower() in MISSING or readings[name] is None
            if categories is None:
                values.append(_number(name, readings[name]))
            elif is_missing:
                values.append(
                    categories.index(self._given["gap"]) if self._given["gap"] in categories else np.nan
                )
            else:
                values.append(_category(name, readings[name], categories))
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
    """As the log's reader spells it."""
    text = unicodedata.normalize("NFC", " ".join(str(value).split())).replace("\u2212", "-")
    return re.sub(r"^([+-]?\d+)[.,](?!000$)0+$", r"\1", text)


def _number(column: str, value: Any) -> float:
    """NaN if it is missing. A comma marks decimals, unless it might set off thousands."""
    text = _name(value) if isinstance(value, str) or _name(value).lower() in MISSING_NUMBER else None
    if text is None:
        return float(value)
    if text.lower() in MISSING_NUMBER:
        return np.nan
    try:
        return float(text if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text) else text.replace(",", "."))
    except ValueError:
        raise ValueError(f"{column} is {value!r}; it should be a number, or None") from None


def _category(column: str, value: Any, categories: list[str]) -> float:
    name = _name(value)
    spellings = FLAGS.get(name.lower(), (name.lower(),))
    matches = [name] if name in categories else [each for each in categories if each.lower() in spellings]
    if len(matches) != 1:
        warnings.warn(f"the log never showed {column} as {name!r}, so it counts as missing", stacklevel=4)
        return np.nan
    return categories.index(matches[0])
