"""Replay for the auxiliaries that ask for it: from rollouts to histories, and from histories to a loss."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from agents.recurrent.auxiliary import Auxiliary, merged, weighted_losses
from agents.recurrent.optimizer import descend, gradients_of, parameters_of
from agents.recurrent.policy import RecurrentPolicy
from agents.recurrent.replay import LatestHistories, LossQueues
from agents.recurrent.rollout import Rollout
from agents.recurrent.sequences import Sequences, joined, pack, unpack
from agents.recurrent.settings import ReplaySettings


class Losses(NamedTuple):
    """The J losses of K auxiliaries on a batch."""

    names: list[str]
    values: Tensor  # [N, J]
    weights: tuple[float, ...]
    owners: list[int]  # the index of each loss's auxiliary

    def scores(self, lengths: np.ndarray) -> np.ndarray:
        """Each auxiliary's weighted loss, as a mean over each history's steps, [B, K]."""
        totals = np.add.reduceat(self.values.numpy(force=True), np.cumsum(lengths) - lengths)
        return (totals / lengths[:, None] * self.weights) @ np.eye(self.owners[-1] + 1)[self.owners]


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
        inputs, start = self.policy.opening(piece)
        _, state = self.policy.dynamics.unroll(inputs[:steps, None], start)
        return self.policy.layout.pack(state).copy()

    def loss(self, settings: ReplaySettings, rng: np.random.Generator) -> tuple[Tensor, dict[str, float]]:
        """The weighted loss on a drawn batch, and each part's mean."""
        count = max(1, round(settings.replay_batch_size / self.mean_length))
        histories, shares = self.store.draw(count, rng)
        sequences = joined(histories)
        losses = self._losses(sequences)
        self.store.report(lambda: losses.scores(sequences.lengths))
        step_shares = shares[:, losses.owners].repeat(sequences.lengths, axis=0)
        means = (losses.values * self.policy.tensor(step_shares.astype(np.float32))).mean(0)
        logged = means.numpy(force=True) / step_shares.mean(0)
        return means @ means.new_tensor(losses.weights), dict(zip(losses.names, logged.tolist(), strict=True))

    def descend(
        self,
        optimizer: torch.optim.Optimizer,
        max_norm: float,
        settings: ReplaySettings,
        rng: np.random.Generator,
    ) -> dict[str, float]:
        """Takes `replay_batches` steps on `loss`, and returns the last one's means."""
        metrics: dict[str, float] = {}
        for _ in range(settings.replay_batches if self.mean_length else 0):
            loss, metrics = self.loss(settings, rng)
            descend(optimizer, self._gradients(loss, parameters_of(optimizer)), max_norm)
        return metrics

    def _gradients(self, loss: Tensor, parameters: list[nn.Parameter]) -> list[Tensor | None]:
        return gradients_of(loss, parameters)

    @torch.no_grad()
    def _scores(self, histories: list[Sequences]) -> np.ndarray:
        sequences = joined(histories)
        return self._losses(sequences).scores(sequences.lengths)

    def _losses(self, sequences: Sequences) -> Losses:
        batch = self.policy.batch(sequences)
        found = [weighted_losses(auxiliary, batch) for auxiliary in self.auxiliaries]
        by_name = merged(*found)
        weights, values = zip(*by_name.values(), strict=True)
        owners = [owner for owner, own in enumerate(found) for _ in own]
        return Losses(list(by_name), torch.stack(values, dim=1), weights, owners)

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
