"""One run of PASQL under one behavior: its Q, its counts, and a record of its iterates."""

from typing import Any

import numpy as np

from agents.tabular.loops import Loop
from agents.tabular.rule import Rule

# Steps at which the iterates are recorded: evenly on a log axis, however `learn` is called.
MARKS = np.geomspace(1e3, 1e15, 12 * 12 + 1).round().astype(np.int64)
WATCHED = 8  # (phase, agent state) cells: those most visited by the first mark


class QTable:
    def __init__(self, behavior: np.ndarray) -> None:
        self.behavior, self.steps = behavior, 0
        self.q, self.visits = np.zeros(behavior.shape), np.zeros(behavior.shape, np.int64)
        self.watched = np.zeros(0, np.int64)  # phase × Z + z
        self.iterates: list[np.ndarray] = []  # [watched, A] at each mark passed

    def learn(self, loop: Loop, rule: Rule, steps: int) -> tuple[float, int]:
        """Returns what `Loop.run` does."""
        total, episodes, end = 0.0, 0, self.steps + steps
        while self.steps < end:
            mark = int(MARKS[len(self.iterates)])
            piece = min(mark, end) - self.steps
            returns, ended = loop.run(self.q, self.visits, self.behavior, rule, piece)
            total, episodes, self.steps = total + returns, episodes + ended, self.steps + piece
            if self.steps == mark:
                if not self.iterates:
                    self.watched = self.most_visited()
                self.iterates.append(self.rows(self.q, self.watched))
        return total, episodes

    def most_visited(self) -> np.ndarray:
        counts = self.visits.sum(axis=-1).ravel()
        seen = np.flatnonzero(counts)
        return np.sort(seen[np.argsort(-counts[seen], kind="stable")[:WATCHED]])

    @staticmethod
    def rows(q: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return q.reshape(-1, q.shape[-1])[cells]

    def state_dict(self) -> dict[str, Any]:
        arrays = ("behavior", "q", "visits", "watched", "iterates")
        return {"steps": self.steps, **{name: np.array(getattr(self, name)) for name in arrays}}

    @classmethod
    def restore(cls, state: dict[str, Any], shape: tuple[int, ...]) -> "QTable":
        for name in ("behavior", "q", "visits"):
            if (found := np.shape(state[name])) != shape:
                raise ValueError(f"the saved {name} has shape {found}, but this agent's has {shape}")
        table = cls(np.array(state["behavior"], float, order="C"))
        table.q[:], table.visits[:], table.steps = state["q"], state["visits"], int(state["steps"])
        table.watched, table.iterates = np.array(state["watched"]), list(np.array(state["iterates"]))
        return table
