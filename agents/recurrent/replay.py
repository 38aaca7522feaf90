"""Stores of histories: whole episodes, or pieces of long ones.

A store hands out B histories with weights [B, K] for the losses of K auxiliaries, and may then ask for
those losses, [B, K], as means over each history's steps.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from agents.recurrent.sequences import Sequences, pack, unpack

Scorer = Callable[[list[Sequences]], np.ndarray]


class LatestHistories:
    """The latest histories, drawn uniformly."""

    def __init__(self, capacity: int, max_bytes: float, n_losses: int) -> None:
        self.capacity, self.max_bytes, self.n_losses = capacity, max_bytes, n_losses
        self.histories: list[Sequences] = []
        self._sizes = np.zeros(0)

    def add(self, histories: list[Sequences], score: Scorer) -> None:
        sizes = np.append(self._sizes, [history.nbytes for history in histories])
        kept = slice(-_fitting(sizes[::-1], self.capacity, self.max_bytes), None)
        self.histories, self._sizes = (self.histories + histories)[kept], sizes[kept]

    def draw(self, n: int, rng: np.random.Generator) -> tuple[list[Sequences], np.ndarray]:
        drawn = rng.integers(len(self.histories), size=n)
        return [self.histories[i] for i in drawn], np.ones((n, self.n_losses))

    def report(self, losses: Callable[[], np.ndarray]) -> None:
        pass

    def state_dict(self) -> dict[str, Any]:
        return {"histories": pack(self.histories)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.histories = unpack(state["histories"])
        self._sizes = np.array([history.nbytes for history in self.histories])


class LossQueues:
    """A queue for each auxiliary, with the histories on which its loss is highest. It trains on those alone.

    Keeping only the hardest cases biases what is learned wherever there is noise.
    """

    def __init__(self, capacity: int, max_bytes: float, n_losses: int) -> None:
        self.capacity, self.max_bytes = capacity, max_bytes / n_losses
        self.queues: list[list[Sequences]] = [[] for _ in range(n_losses)]
        self.losses = [np.zeros(0) for _ in range(n_losses)]
        self._sizes = [np.zeros(0) for _ in range(n_losses)]
        self._drawn = np.zeros((n_losses, 0), int)

    def add(self, histories: list[Sequences], score: Scorer) -> None:
        for kind, new_losses in enumerate(score(histories).T):
            candidates, losses = self.queues[kind] + histories, np.append(self.losses[kind], new_losses)
            sizes = np.append(self._sizes[kind], [history.nbytes for history in histories])
            order = np.argsort(-losses, kind="stable")
            kept = order[: _fitting(sizes[order], self.capacity, self.max_bytes)]
            self.queues[kind] = [candidates[i] for i in kept]
            self.losses[kind], self._sizes[kind] = losses[kept], sizes[kept]

    def draw(self, n: int, rng: np.random.Generator) -> tuple[list[Sequences], np.ndarray]:
        count = len(self.queues)
        each = -(-n // count)
        self._drawn = np.array([rng.integers(len(queue), size=each) for queue in self.queues])
        histories = [queue[i] for queue, drawn in zip(self.queues, self._drawn, strict=True) for i in drawn]
        return histories, count * np.eye(count).repeat(each, axis=0)

    def report(self, losses: Callable[[], np.ndarray]) -> None:
        for kind, part in enumerate(np.split(losses(), len(self.queues))):
            self.losses[kind][self._drawn[kind]] = part[:, kind]

    def state_dict(self) -> dict[str, Any]:
        return {"queues": [pack(queue) for queue in self.queues], "losses": self.losses}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.queues = [unpack(queue) for queue in state["queues"]]
        self.losses = [losses.copy() for losses in state["losses"]]
        self._sizes = [np.array([history.nbytes for history in queue]) for queue in self.queues]


def _fitting(sizes: np.ndarray, capacity: int, max_bytes: float) -> int:
    """How many of the first histories fit. One always does."""
    return max(1, int(np.searchsorted(sizes[:capacity].cumsum(), max_bytes, side="right")))
