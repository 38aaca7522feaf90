"""A person's own rule as an actor. It reads the log's columns, and answers with the log's names."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from agents.latent.advice.actors import Situation, Taken
from agents.latent.advice.study import Study
from agents.latent.episodes import ENDING, GAP, Column
from agents.latent.logs.cells import name_of

MakeRule = Callable[[], Any]

_PROTOCOL = "a rule has start(readings) and step(action, readings, reward), and each returns an action"
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")


def checked_rule(make: MakeRule) -> str:
    """Its name."""
    if not callable(make):
        raise ValueError(
            f"give the class {type(make).__name__} and not an instance, since each episode needs its own"
        )
    try:
        rule = make()
    except TypeError as error:
        raise ValueError(f"a rule is made without arguments, but {error}; {_PROTOCOL}") from error
    if not (hasattr(rule, "start") and hasattr(rule, "step")):
        raise ValueError(f"{type(rule).__name__} is no rule; {_PROTOCOL}")
    return type(rule).__name__


class RuleActor:
    """Each episode has a new rule."""

    def __init__(self, study: Study, make: MakeRule) -> None:
        self.name, self._make, self._study = checked_rule(make), make, study
        episodes = study.episodes
        self._readings, self._context = episodes.all_readings, episodes.all_context
        self._numbers: dict[Any, int] = {}
        self._answers_in_text = True

    def start(self, now: Situation) -> np.ndarray:
        self._rules = [self._make() for _ in now.episodes]
        answers = [rule.start(seen) for rule, seen in zip(self._rules, self._shown(now), strict=True)]
        self._answers_in_text = isinstance(answers[0], str)
        return self._actions(answers, now)

    def step(self, taken: Taken, now: Situation) -> np.ndarray:
        names = self._study.episodes.action_names
        actions = _cells(taken.actions, names, self._answers_in_text)
        rewards = taken.rewards.tolist() if self._study.sees_rewards else [None] * len(actions)
        steps = zip(now.episodes.tolist(), actions, self._shown(now), rewards, strict=True)
        return self._actions(
            [self._rules[i].step(action, seen, reward) for i, action, seen, reward in steps], now
        )

    def _actions(self, answers: list, now: Situation) -> np.ndarray:
        names = self._study.episodes.action_names
        for answer in {*map(str, answers)}.difference(self._numbers):
            if name_of(answer) not in names:
                raise ValueError(
                    f"{self.name} returned the action {answer!r}; the log has {', '.join(names)}"
                )
            self._numbers[answer] = names.index(name_of(answer))
        actions = np.array([self._numbers[str(answer)] for answer in answers], np.int64)
        if (masks := self._study.episodes.masks) is not None:
            for action in actions[~now.allowed[np.arange(len(actions)), actions]][:1]:
                raise ValueError(f"{self.name} took {names[action]!r} where {masks.columns[action]} is false")
        return actions

    def _shown(self, now: Situation) -> list[_Readings]:
        episodes, conditions = self._study.episodes, self._study.model.conditions
        readings = self._readings[now.rows]
        if conditions.shifts:  # a logged reading may come from another context
            own, logged = (
                conditions.offsets(x, len(episodes.columns)) for x in (now.context, self._context[now.rows])
            )
            readings = readings + (own - logged)
        columns = {}
        if not episodes.columns and episodes.observation_names != ("nothing",):
            symbols = np.where(now.symbols < len(episodes.observation_names), now.symbols, np.nan)
            columns[episodes.symbol_column] = _cells(symbols, episodes.observation_names)
        known: tuple[Column, ...] = episodes.columns + episodes.context_columns
        for column, values in zip(known, np.hstack([readings, now.context]).T, strict=True):
            columns[column.name] = _cells(values, column.categories)
        if episodes.masks:
            named = zip(episodes.masks.columns, now.allowed.T.tolist(), strict=True)
            columns |= {name: values for name, values in named if name}
        if clock := episodes.clock:
            dates = pd.to_datetime(now.times.round(3), unit="s") if clock.has_dates else now.times
            columns[clock.column] = dates.tolist()
        rows = zip(*columns.values(), strict=True) if columns else [()] * len(now.episodes)
        return [_Readings(zip(columns, row, strict=True)) for row in rows]


class _Readings(dict):
    def __missing__(self, column: str) -> None:
        raise ValueError(
            f"the rule reads {column!r}, but the fit has only {', '.join(self) or 'rewards'}; "
            "name that column in observation= or context="
        )


def _cells(values: np.ndarray, names: tuple[str, ...] | None, as_text: bool = False) -> list:
    """As pandas would read them: numbers, flags or text, and None where they are missing."""
    if names is None:
        return [None if math.isnan(value) else value for value in values.tolist()]
    present = [name for name in names if name not in (GAP, ENDING)]
    kind: Callable[[str], Any] = str
    if not as_text and all(map(_NUMBER.fullmatch, present)):
        kind = float if "." in "".join(present) else int
    elif not as_text and {name.lower() for name in present} <= {"true", "false"}:
        kind = _is_true
    meanings = np.array([*(None if name in (GAP, ENDING) else kind(name) for name in names), None], object)
    return meanings[np.nan_to_num(values, nan=-1).astype(int)].tolist()


def _is_true(name: str) -> bool:
    return name.lower() == "true"
