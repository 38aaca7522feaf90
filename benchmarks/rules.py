"""For each simulated system, a rule such as its owner might use."""

from collections.abc import Callable
from functools import partial
from typing import Any


class Threshold:
    """Keeps a running mean of one column, and takes the action whose range holds it."""

    def __init__(self, column: str, actions: tuple[str, ...], edges: tuple[float, ...], fresh: dict) -> None:
        """`fresh` has the mean to go on from after some actions, and for None, at the start."""
        self.column, self.actions, self.edges, self.fresh = column, actions, edges, fresh
        self.mean = fresh[None]

    def start(self, readings: dict) -> str:
        return self.step("", readings, None)

    def step(self, action: str, readings: dict, reward: float | None) -> str:
        value = reward if self.column == "reward" else readings[self.column]
        self.mean = self.fresh.get(action, self.mean if value is None else (self.mean + value) / 2)
        choice = self.actions[sum(self.mean > edge for edge in self.edges)]
        return "mail" if choice == "gift" and not readings["allowed"] else choice


class Controller:
    """A table from its node and the latest name in one column to its action and its next node."""

    def __init__(self, column: str, table: dict[tuple[int, Any], tuple[str, int]]) -> None:
        self.column, self.table, self.node = column, table, 0

    def start(self, readings: dict) -> str:
        return self.step("", readings, None)

    def step(self, action: str, readings: dict, reward: float | None) -> str:
        choice, self.node = self.table.get((self.node, readings[self.column])) or self.table[self.node, None]
        return choice


_TWO_GROWLS = {
    (0, None): ("listen", 1),
    (1, "left"): ("listen", 2),
    (1, None): ("listen", 3),
    (2, "left"): ("open-right", 0),
    (2, None): ("listen", 3),
    (3, "right"): ("open-left", 0),
    (3, None): ("listen", 2),
}
_ALWAYS_NORTH = {(0, None): ("east", 0), (0, "fork"): ("north", 0)}
_THERE_AND_BACK = {
    (0, None): ("back", 0),
    (0, "depot"): ("on", 1),
    (1, None): ("on", 1),
    (1, "door"): ("back", 0),
}
_UNTIL_A_PASS = {
    (0, None): ("quiz", 1),
    (1, None): ("lesson", 0),
    (1, "pass"): ("project", 2),
    (2, None): ("project", 2),
}

RULES: dict[str, Callable[[], Any]] = {
    "machine": partial(
        Threshold, "vibration", ("run", "service", "replace"), (1.7, 2.3), {None: 1, "replace": 1}
    ),
    "tiger": partial(Controller, "growl", _TWO_GROWLS),
    "fork": partial(Controller, "place", _ALWAYS_NORTH),
    "patient": partial(Threshold, "marker", ("wait", "drug", "surgery"), (6, 8), {None: 5.5, "surgery": 5.5}),
    "courier": partial(Controller, "stop", _THERE_AND_BACK),
    "clinic": partial(
        Threshold, "marker", ("wait", "drug", "surgery"), (1.3, 2.5), {None: 1.2, "surgery": 1.2}
    ),
    "fishery": partial(Threshold, "survey", ("rest", "light", "heavy"), (40, 70), {None: 50}),
    "radio": partial(Threshold, "reward", ("idle", "slow", "fast"), (-0.5, 0.8), {None: 0}),
    "tangle": partial(Threshold, "x", ("a", "b", "c"), (-0.5, 0.5), {None: 0}),
    "pump": partial(Threshold, "noise", ("run", "repair"), (1.5,), {None: 0, "repair": 0}),
    "subscriber": partial(Threshold, "minutes", ("gift", "mail", "wait"), (14, 22), {None: 25}),
    "pupil": partial(Controller, "mark", _UNTIL_A_PASS),
    "queue": partial(Threshold, "waiting", ("alone", "helper"), (6,), {None: 4}),
    "orchard": partial(Threshold, "probe", ("water", "leave", "drain"), (25, 42), {None: 30, "water": 30}),
}
