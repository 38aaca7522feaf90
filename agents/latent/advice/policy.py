"""A policy for a system whose state is hidden, written by pomdp-gym. It needs only numpy.

    policy = Policy()
    action = policy.start(readings)
    action = policy.step(action, readings, reward)

`readings` is a dict by column, with None for a missing value. An action is its name in the log.
If the log has costs, give `cost=` in place of the reward. `policy.columns` lists the readings that it needs.
"""

from __future__ import annotations

import json
import re
import unicodedata
import warnings
from datetime import UTC, datetime
from typing import Any

import numpy as np

TABLES = "{}"
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"}
MISSING_NUMBER = MISSING | {"none", "-", "\u2013", "\u2014", "?", "."}
FLAGS = {"true": ("true", "t", "1", "yes"), "false": ("false", "f", "0", "no")}
NO_REWARD = (
    "this policy was planned to read each reward, and may earn far less without; "
    "give None for a missing one, or make the policy with sees_rewards=False"
)


class Policy:
    """Keeps a `belief`, the probability of each of its `states`, and acts on it.

    The context sorts a step into a group, and the time that it took into a gap class. Each pair of those is a
    condition, with tables of its own.
    """

    def __init__(self, tables: str | None = None) -> None:
        self._given = given = json.loads(tables or TABLES)
        self.actions, self.states = given["actions"], given["states"]
        flags = [column for column in given["available"] if column]
        self.columns = [*dict.fromkeys([*given["columns"], *given["context"], *flags, *given["time_column"]])]
        self._start, self._transition, self._emission, self._reward, self._masks = (
            np.array(given[name]) for name in ("start", "transition", "emission", "reward", "masks")
        )
        self._events = {tuple(event): number for number, event in enumerate(given["events"])}
        self._channels = [{name: np.array(x) for name, x in channel.items()} for channel in given["channels"]]
        self._plans = [[[*map(np.array, plan)] for plan in by_mask] for by_mask in given["plans"]]
        self.belief: np.ndarray | None = None

    def start(self, readings: dict[str, Any] | None = None) -> str:
        """Begin an episode, with what was seen before its first action, if anything."""
        readings = self._checked(readings, self.columns)
        self._context, self._time = np.array(self._given["typical"], float), self._now(readings)
        values = self._read(readings)
        opening = self._symbol(values) if not np.isnan(values).all() else None
        prior = self._start[self._group(), -1 if opening is None else opening]
        return self._act(prior * self._likelihood(values, self._group(), -1), readings)

    def step(
        self, action: Any, readings: dict[str, Any] | None = None, reward: Any = ..., *, cost: Any = None
    ) -> str:
        """The next action. `action` is the one that was really taken, and the others followed it.

        Context that is left out keeps its last value.
        """
        if self.belief is None:
            raise ValueError("call start() first")
        if _name(action) not in self.actions:
            raise ValueError(f"the action is {action!r}; it should be one of {self.actions}")
        readings = self._checked(
            readings, [name for name in self.columns if name not in self._given["context"]]
        )
        taken, paid, group = self.actions.index(_name(action)), self._paid(reward, cost), self._group()
        now = self._now(readings)
        condition = self._gap_class(taken, now - self._time) * len(self._plans) + group
        values, self._time = self._read(readings), now
        belief, symbol = self.belief, self._symbol(values)
        event = taken, symbol, int(np.searchsorted(self._given["reward_edges"], paid))
        if not np.isnan(paid) and event in self._events:
            belief = belief * self._reward[condition, self._events[event]]
        belief = belief @ self._transition[condition, taken] * self._likelihood(values, group, taken)
        return self._act(
            belief if symbol is None else belief * self._emission[condition, taken, symbol], readings
        )

    def _paid(self, reward: Any, cost: Any) -> float:
        """The reward, or NaN. A cost in its place would mislead the belief."""
        if cost is not None:
            return -_number("cost", cost)
        if reward is ...:
            if self._events and np.ptp(self._reward, axis=-1).any():
                warnings.warn(NO_REWARD, stacklevel=3)
            return np.nan
        paid, (worst, best) = _number("reward", reward), self._given["reward_range"]
        if self._given["is_cost"] and paid > best and worst <= -paid <= best:
            raise ValueError(f"the log has costs, so give cost={paid:g} or reward={-paid:g}")
        return paid

    def _act(self, weights: np.ndarray, readings: dict[str, Any]) -> str:
        allowed = np.array(
            [not column or _flag(column, readings[column]) for column in self._given["available"]]
        )
        if not allowed.any():
            raise ValueError(f"no action is allowed in {readings}")
        self.belief = weights / weights.sum()
        vectors, choices = self._plans[self._group()][(self._masks != allowed).sum(axis=1).argmin()]
        return self.actions[choices[np.where(allowed[choices], self.belief @ vectors, -np.inf).argmax()]]

    def _checked(self, readings: dict[str, Any] | None, needed: list[str]) -> dict[str, Any]:
        readings = dict.fromkeys(needed) if readings is None or readings == {} else readings
        if not isinstance(readings, dict) or any(name not in readings for name in needed):
            raise ValueError(f"the readings should be a dict with {needed}; give None for a missing one")
        return readings

    def _read(self, readings: dict[str, Any]) -> np.ndarray:
        """Note the context, and return a number or NaN for each sensor, less what the context adds to it."""
        values, context = (self._values(readings, self._given[kind]) for kind in ("columns", "context"))
        self._context = np.where(np.isnan(context), self._context, context)
        for column, sensor, knots, effects, resolution in self._given["shifts"]:
            values[sensor] -= resolution * np.round(
                np.interp(self._context[column], knots, effects) / resolution
            )
        return values

    def _values(self, readings: dict[str, Any], columns: dict[str, list[str] | None]) -> np.ndarray:
        values = []
        for name, categories in columns.items():
            value, gap = readings.get(name), self._given["gap"]
            if categories is None:
                values.append(_number(name, value))
            elif value is None or _name(value).lower() in MISSING:
                values.append(categories.index(gap) if gap in categories else np.nan)
            else:
                values.append(_category(name, value, categories))
        if np.isinf(values).any():
            raise ValueError(f"the readings should be finite; found {readings}")
        return np.array(values, float)

    def _group(self) -> int:
        group = 0
        for column, edges, bins in self._given["splits"]:
            group = group * (max(bins) + 1) + bins[np.searchsorted(edges, self._context[column])]
        return group

    def _now(self, readings: dict[str, Any]) -> float:
        """In time steps, or NaN."""
        for column in self._given["time_column"]:
            read = _seconds if self._given["has_dates"] else _number
            return read(column, readings[column]) / self._given["time_step"]
        return np.nan

    def _gap_class(self, action: int, duration: float) -> int:
        if duration < 0:
            raise ValueError(f"{self._given['time_column'][0]} is earlier than at the step before")
        duration = self._given["usual_durations"][action] if np.isnan(duration) else duration
        return int(np.searchsorted(self._given["gap_edges"], duration))

    def _symbol(self, values: np.ndarray) -> int | None:
        """The observation's number, if it is one column of names. Sensors are all one symbol."""
        if not self._given["has_symbols"]:
            return 0
        return None if np.isnan(values[0]) else int(values[0])

    def _likelihood(self, values: np.ndarray, group: int, action: int) -> np.ndarray:
        """Of the sensors in each state, after an action or at a start."""
        logs = np.zeros(len(self.states))
        for channel in self._channels:
            value, parents = values[channel["column"]], values[channel["parents"].astype(int)]
            if channel["stands_in"]:
                value = value if np.isnan(parents).any() else np.nan
            else:
                value = value - parents @ channel["slopes"]
            if not np.isnan(value):
                tables = channel["log_probabilities"]
                table = tables[group % len(tables)]
                logs += table[action % len(table), np.searchsorted(channel["edges"], value)]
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


def _seconds(column: str, value: Any) -> float:
    if _name(value).lower() in MISSING_NUMBER:
        return np.nan
    try:
        date = datetime.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{column} is {value!r}; it should be a date such as 2024-12-31, or None") from None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def _flag(column: str, value: Any) -> bool:
    if (word := _name(value).lower()) not in (*FLAGS["true"], "y", *FLAGS["false"], "n"):
        raise ValueError(f"{column} is {value!r}; it should be true or false")
    return word in (*FLAGS["true"], "y")


def _category(column: str, value: Any, categories: list[str]) -> float:
    name = _name(value)
    spellings = FLAGS.get(name.lower(), (name.lower(),))
    matches = [name] if name in categories else [each for each in categories if each.lower() in spellings]
    if len(matches) != 1:
        warnings.warn(f"the log never showed {column} as {name!r}, so it counts as missing", stacklevel=4)
        return np.nan
    return categories.index(matches[0])
