"""Which histories the predictor trains on.

Both stores hand out histories with weights [B, 2] for their observation and reward losses, and are then
told those losses, [B, 2], as means over each history's steps.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from agents.predictive.histories import History, pack, unpack

Scorer = Callable[[list[History]], np.ndarray]
LEAST_SHARE = 0.1  # of the mean priority; this bounds the importance weights


class PrioritizedReplay:
    """The latest histories, drawn by priority, with importance weights that undo the bias."""

    def __init__(self, capacity: int, exponent: float) -> None:
        self.capacity, self.exponent = capacity, exponent
        self.histories: list[History] = []
        self.losses = np.zeros(0)
        self._drawn = np.zeros(0, int)

    def add(self, histories: list[History], score: Scorer) -> None:
        # New histories count as the hardest until they are drawn, which saves scoring them.
        highest = self.losses.max() if len(self.losses) else 1.0
        self.histories = (self.histories + histories)[-self.capacity :]
        self.losses = np.append(self.losses, np.full(len(histories), highest))[-self.capacity :]

    def draw(self, n: int, rng: np.random.Generator) -> tuple[list[History], np.ndarray]:
        priorities = np.maximum(self.losses, 1e-8) ** self.exponent
        priorities += LEAST_SHARE * priorities.mean()
        total = priorities.cumsum()
        self._drawn = np.searchsorted(total, rng.random(n) * total[-1])
        weights = priorities.mean() / priorities[self._drawn]
        return [self.histories[i] for i in self._drawn], np.column_stack([weights, weights])

    def report(self, losses: np.ndarray) -> None:
        self.losses[self._drawn] = losses.sum(axis=1)

    def state_dict(self) -> dict[str, Any]:
        return {"histories": pack(self.histories), "losses": self.losses}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.histories, self.losses = unpack(state["histories"]), state["losses"]


class LossQueues:
    """The paper's two queues: the histories with the highest observation loss, and the highest reward loss.

    Each queue trains its own loss. Keeping only the hardest cases biases the predictor where there is noise.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.queues: list[list[History]] = [[], []]
        self.losses = [np.zeros(0), np.zeros(0)]
        self._drawn = np.zeros((2, 0), int)

    def add(self, histories: list[History], score: Scorer) -> None:
        for kind, new_losses in enumerate(score(histories).T):
            candidates, losses = self.queues[kind] + histories, np.append(self.losses[kind], new_losses)
            kept = np.argsort(-losses, kind="stable")[: self.capacity]
            self.queues[kind], self.losses[kind] = [candidates[i] for i in kept], losses[kept]

    def draw(self, n: int, rng: np.random.Generator) -> tuple[list[History], np.ndarray]:
        each = (n + 1) // 2
        self._drawn = rng.integers(len(self.queues[0]), size=(2, each))
        histories = [queue[i] for queue, drawn in zip(self.queues, self._drawn, strict=True) for i in drawn]
        return histories, 2 * np.eye(2).repeat(each, axis=0)

    def report(self, losses: np.ndarray) -> None:
        for kind, half in enumerate(np.split(losses, 2)):
            self.losses[kind][self._drawn[kind]] = half[:, kind]

    def state_dict(self) -> dict[str, Any]:
        return {"queues": [pack(queue) for queue in self.queues], "losses": self.losses}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.queues, self.losses = [unpack(queue) for queue in state["queues"]], list(state["losses"])
