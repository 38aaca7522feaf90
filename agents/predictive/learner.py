"""Trains the i-dynamics, the o-model and the r-model. It plugs into A2C and PPO alike."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from agents.predictive import losses
from agents.predictive.histories import Batch, History, batch_of, finished_histories, pack, unpack
from agents.predictive.predictor import Prediction, Predictor
from agents.predictive.reference import Reference
from agents.predictive.replay import LossQueues, PrioritizedReplay
from agents.predictive.settings import Settings
from agents.recurrent.optimizer import ClippedAdam, current
from agents.recurrent.policy import MlpLstmPolicy
from agents.recurrent.rollout import Rollout


class PredictiveLearner:
    def __init__(self, policy: MlpLstmPolicy, predictor: Predictor, targets: str, settings: Settings) -> None:
        self.policy, self.predictor = policy, predictor
        self.optimizer = ClippedAdam([*policy.dynamics.parameters(), *predictor.parameters()])
        self.store: PrioritizedReplay | LossQueues = (
            LossQueues(settings.replay_size)
            if settings.replay == "queues"
            else PrioritizedReplay(settings.replay_size, settings.priority_exponent)
        )
        self.reference = (
            Reference(policy.encoder, settings.reference_megabytes) if targets == "reference" else None
        )
        self.unfinished: dict[int, History] = {}
        self.mean_length = 0.0  # of recent histories; 0 until the first is finished

    def remember(self, rollout: Rollout, settings: Settings) -> None:
        histories = finished_histories(rollout, self.unfinished, settings.max_history)
        if not histories:
            return
        length = sum(len(history.rewards) for history in histories) / len(histories)
        self.mean_length = 0.99 * (self.mean_length or length) + 0.01 * length
        if self.reference is not None:
            self.reference.update(batch_of(histories))

        @torch.no_grad()
        def score(new: list[History]) -> np.ndarray:
            batch = batch_of(new)
            return _history_means(self.step_losses(batch, settings), batch)[:, :2]

        self.store.add(histories, score)

    def train(self, settings: Settings, remaining: float, rng: np.random.Generator) -> dict[str, float]:
        if not self.mean_length:
            return {}
        rate = current(settings.predictor_learning_rate, remaining, settings.anneal)
        coefs = np.array([settings.observation_coef, settings.reward_coef, settings.ending_coef])
        for _ in range(settings.replay_batches):
            histories, weights = self.store.draw(
                max(1, round(settings.replay_batch_size / self.mean_length)), rng
            )
            batch, weights = batch_of(histories), weights[:, [0, 1, 1]]
            step_losses = self.step_losses(batch, settings)
            step_weights = np.repeat(weights * coefs / len(batch.steps), batch.lengths, axis=0)
            loss = (step_losses * self.policy.tensor(step_weights.astype(np.float32))).sum()
            self.optimizer.descend(loss, rate, settings.predictor_max_grad_norm)
            means = _history_means(step_losses, batch)
            self.store.report((means * coefs)[:, :2])
        shares = weights * batch.lengths[:, None]
        names = ("train/observation_loss", "train/reward_loss", "train/ending_loss")
        return dict(zip(names, np.average(means, axis=0, weights=shares).tolist(), strict=True))

    def step_losses(self, batch: Batch, settings: Settings) -> Tensor:
        """The observation, reward and ending losses of each real step, [M, 3], from one RNN call."""
        policy, tensor = self.policy, self.policy.tensor
        inputs = policy.inputs(batch.codes, batch.previous_actions)
        i_states, _ = policy.dynamics(tensor(inputs), tensor(batch.memory), tensor(batch.fresh))
        prediction = self.predictor(
            i_states.flatten(0, 1).index_select(0, tensor(batch.steps)), tensor(batch.actions)
        )
        if self.reference is None:
            observation, reward = self._sample_losses(prediction, batch)
        else:
            observation, reward = self._reference_losses(prediction, batch, self.reference, settings)
        ended = tensor(batch.terminated.astype(np.float32))
        ending = binary_cross_entropy_with_logits(prediction.ending_logit, ended, reduction="none")
        return torch.stack([observation, reward, ending], dim=-1)

    def _sample_losses(self, prediction: Prediction, batch: Batch) -> tuple[Tensor, Tensor]:
        encoder, tensor = self.policy.encoder, self.policy.tensor
        seen = tensor(self.policy.inputs(batch.next_codes, batch.actions))
        observation = losses.cross_entropy(prediction.log_probabilities, seen[:, : encoder.one_hot_size])
        if encoder.n_reals:
            reals = seen[:, encoder.one_hot_size : encoder.size]
            observation = observation + losses.gaussian_loss(prediction.mean, prediction.deviation, reals)
        return observation, losses.squared_error(
            prediction.reward, tensor(batch.rewards / self.policy.reward_unit)
        )

    def _reference_losses(
        self, prediction: Prediction, batch: Batch, reference: Reference, settings: Settings
    ) -> tuple[Tensor, Tensor]:
        count, mean, squares, counts = map(self.policy.tensor, reference.statistics(batch))
        unit, sizes = self.policy.reward_unit, self.policy.encoder.symbol_sizes
        # Replay meets (h, a) in proportion to its count, so the count is divided out of the loss.
        if settings.count_weighted:
            observation = losses.dirichlet_loss(prediction.log_probabilities, counts, sizes)
        else:
            observation = losses.cross_entropy(prediction.log_probabilities, counts) / count
        if not settings.bayesian_reward:
            return observation, losses.squared_error(prediction.reward, mean / unit)
        reward = losses.normal_gamma_loss(prediction.reward, count, mean / unit, squares / unit**2)
        return observation, reward if settings.count_weighted else reward / count

    def state_dict(self) -> dict[str, Any]:
        return {
            "store": self.store.state_dict(),
            "reference": None if self.reference is None else self.reference.state_dict(),
            "unfinished_envs": list(self.unfinished),
            "unfinished": pack(list(self.unfinished.values())),
            "mean_length": self.mean_length,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.store.load_state_dict(state["store"])
        if self.reference is not None:
            self.reference.load_state_dict(state["reference"])
        self.unfinished = dict(zip(state["unfinished_envs"], unpack(state["unfinished"]), strict=True))
        self.mean_length = state["mean_length"]


def _history_means(step_losses: Tensor, batch: Batch) -> np.ndarray:
    sums = np.add.reduceat(step_losses.detach().cpu().numpy(), np.cumsum(batch.lengths) - batch.lengths)
    return sums / batch.lengths[:, None]
