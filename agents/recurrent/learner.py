"""Replay for the auxiliaries that ask for it: from rollouts to histories, and from histories to a loss."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.recurrent.auxiliary import Auxiliary, merged, weighted_losses
from agents.recurrent.compiled.head import Gradients
from agents.recurrent.compiled.unroll import ArrayLosses, Unrolled
from agents.recurrent.optimizer import check_finite, descend, descend_arrays, gradients_of, parameters_of
from agents.recurrent.policy import RecurrentPolicy
from agents.recurrent.replay import LatestHistories, LossQueues
from agents.recurrent.rollout import Rollout
from agents.recurrent.sequences import Sequences, joined, pack, unpack
from agents.recurrent.settings import ReplaySettings

LossMaker = Callable[[Any, Sequences, Unrolled], ArrayLosses]


class ReplayLearner:
    """Its loss joins each RL step. A subclass may instead train some parameters itself, in `trained`."""

    def __init__(
        self, policy: RecurrentPolicy, settings: ReplaySettings, auxiliaries: list[Auxiliary]
    ) -> None:
        self.policy, self.auxiliaries = policy, auxiliaries
        self.trained: list[nn.Parameter] = []
        bounds = settings.replay_size, 1e6 * (settings.replay_megabytes or math.inf), len(self.auxiliaries)
        self.store = LossQueues(*bounds) if settings.replay == "queues" else LatestHistories(*bounds)
        self.unfinished: dict[int, Sequences] = {}
        self.mean_length = 0.0  # of recent histories; 0 until the first is finished

    def remember(self, rollout: Rollout, settings: ReplaySettings) -> None:
        if histories := self.finished_histories(rollout, settings.max_history):
            length = sum(int(history.lengths[0]) for history in histories) / len(histories)
            self.mean_length = 0.99 * (self.mean_length or length) + 0.01 * length
            self.add(histories)

    def add(self, histories: list[Sequences]) -> None:
        self.store.add(histories, self._scores)

    def finished_histories(self, rollout: Rollout, limit: int) -> list[Sequences]:
        """The histories that end, or reach `limit` steps, in this rollout. Others wait in `unfinished`."""
        finished = []
        for env, begin, piece in zip(*rollout.bounds[:2], rollout.sequences.split(), strict=True):
            while True:
                earlier, rest = self.unfinished.pop(int(env), None), None
                room = max(1, limit - (0 if earlier is None else int(earlier.lengths[0])))
                if piece.lengths[0] > room:
                    begin += room
                    piece, rest = piece.cut(room, self._memory_after(rollout, begin - 1, env, piece, room))
                history = piece if earlier is None else earlier.followed_by(piece)
                if history.terminated[0] or history.truncated[0] or history.lengths[0] >= limit:
                    finished.append(history)
                else:
                    self.unfinished[int(env)] = history
                if rest is None:
                    break
                piece = rest
        return finished

    @torch.no_grad()
    def _memory_after(
        self, rollout: Rollout, time: int, env: int, piece: Sequences, steps: int
    ) -> np.ndarray:
        """The state after the piece's first `steps` steps, which end at `time`."""
        if (slot := rollout.slots[time, env]) >= 0:
            return rollout.memories[[slot]]
        _, state, _ = self.policy.unroll(piece.cut(steps - 1, piece.memory)[0])
        return self.policy.layout.pack(state).copy()

    def loss(self, settings: ReplaySettings, rng: np.random.Generator) -> tuple[Tensor, dict[str, float]]:
        """The weighted loss on a drawn batch, and each part's mean."""
        sequences, weights = self._draw(settings, rng)
        names, losses, coefs = self._losses(sequences)
        step_weights, means = self._review(losses.numpy(force=True), coefs, weights, sequences.lengths)
        return (losses * self.policy.tensor(step_weights)).sum(), dict(zip(names, means, strict=True))

    def descend(
        self,
        optimizer: torch.optim.Optimizer,
        max_norm: float,
        settings: ReplaySettings,
        rng: np.random.Generator,
        makers: list[LossMaker],
    ) -> dict[str, float]:
        """Takes `replay_batches` steps on `loss`, and returns the last one's means.

        They need no torch if `makers` has a form on arrays for each auxiliary.
        """
        metrics: dict[str, float] = {}
        for _ in range(settings.replay_batches if self.mean_length else 0):
            if len(makers) == len(self.auxiliaries):
                metrics = self._compiled_step(optimizer, max_norm, settings, rng, makers)
            else:
                loss, metrics = self.loss(settings, rng)
                descend(optimizer, self._gradients(loss, parameters_of(optimizer)), max_norm)
        return metrics

    def _gradients(self, loss: Tensor, parameters: list[nn.Parameter]) -> list[Tensor | None]:
        return gradients_of(loss, parameters)

    def _compiled_step(
        self,
        optimizer: torch.optim.Optimizer,
        max_norm: float,
        settings: ReplaySettings,
        rng: np.random.Generator,
        makers: list[LossMaker],
    ) -> dict[str, float]:
        sequences, weights = self._draw(settings, rng)
        memory = Unrolled(self.policy, sequences)
        parts = [make(self.policy, sequences, memory) for make in makers]
        owners, names = zip(*((i, name) for i, part in enumerate(parts) for name in part.NAMES), strict=True)
        coefs = [self.auxiliaries[i].weight_of(name) for i, name in zip(owners, names, strict=True)]
        values, weighting = (
            np.hstack([part.values for part in parts]),
            LossWeights(np.array(owners), np.array(coefs)),
        )
        step_weights, means = self._review(values, weighting, weights, sequences.lengths)
        check_finite(sum(means))
        found: Gradients = {}
        d_i_states, d_next = np.zeros((2, *memory.i_states.shape), np.float32)
        for owner, part in enumerate(parts):
            part.backward(step_weights[:, weighting.owners == owner], found, d_i_states, d_next)
        memory.backward(d_i_states, found, d_next)
        descend_arrays(optimizer, found, max_norm)
        return dict(zip(names, means, strict=True))

    def _draw(self, settings: ReplaySettings, rng: np.random.Generator) -> tuple[Sequences, np.ndarray]:
        count = max(1, round(settings.replay_batch_size / self.mean_length))
        histories, weights = self.store.draw(count, rng)
        return joined(histories), weights

    def _review(
        self, losses: np.ndarray, coefs: "LossWeights", weights: np.ndarray, lengths: np.ndarray
    ) -> tuple[np.ndarray, list[float]]:
        """Tells the store the losses [N, J] of its batch. Returns their weights, and each loss's mean."""
        counted, means = weights[:, coefs.owners], _history_means(losses, lengths)
        self.store.report(coefs.totals(means))
        step_weights = np.repeat(counted * coefs.values / lengths.sum(), lengths, axis=0)
        shares = counted * lengths[:, None]
        return step_weights.astype(np.float32), ((means * shares).sum(0) / shares.sum(0)).tolist()

    @torch.no_grad()
    def _scores(self, histories: list[Sequences]) -> np.ndarray:
        _, losses, coefs = self._losses(sequences := joined(histories))
        return coefs.totals(_history_means(losses.numpy(force=True), sequences.lengths))

    def _losses(self, sequences: Sequences) -> tuple[list[str], Tensor, "LossWeights"]:
        """The names of all J losses, their values [N, J], and their weights."""
        batch = self.policy.batch(sequences)
        found = [weighted_losses(auxiliary, batch) for auxiliary in self.auxiliaries]
        names, owners = merged(*found), [owner for owner, own in enumerate(found) for _ in own]
        weights, losses = zip(*names.values(), strict=True)
        return list(names), torch.stack(losses, dim=1), LossWeights(np.array(owners), np.array(weights))

    def add_gradient(self, gradients: list[Tensor | None]) -> None:
        """Receives the gradient of an RL step on the parameters in `trained`."""

    def train(
        self, rollout: Rollout, settings: Any, step_size: Callable[[Any], float], rng: np.random.Generator
    ) -> dict[str, float]:
        """Takes its own steps on the parameters in `trained`, after the policy's, and returns what to log."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {
            "store": self.store.state_dict(),
            "unfinished_envs": list(self.unfinished),
            "unfinished": pack(list(self.unfinished.values())),
            "mean_length": self.mean_length,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.store.load_state_dict(state["store"])
        self.unfinished = dict(zip(state["unfinished_envs"], unpack(state["unfinished"]), strict=True))
        self.mean_length = state["mean_length"]


class LossWeights:
    """The weight of each of J losses, and the index of the auxiliary that owns it."""

    def __init__(self, owners: np.ndarray, values: np.ndarray) -> None:
        self.owners, self.values = owners, values

    def totals(self, losses: np.ndarray) -> np.ndarray:
        """Each auxiliary's weighted sum, [B, K], of losses [B, J]."""
        return (losses * self.values) @ np.eye(self.owners[-1] + 1)[self.owners]


def _history_means(losses: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.add.reduceat(losses, np.cumsum(lengths) - lengths) / lengths[:, None]
