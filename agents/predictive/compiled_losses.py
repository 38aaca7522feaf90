"""The losses of the o-model and the r-model on numpy arrays, where the targets are the replayed samples.

Tests hold each equal to its torch path, gradients included.
"""

from typing import Any

import numpy as np
from scipy.special import expit

from agents.predictive.compiled import correction, has_default_models
from agents.predictive.models import MIN_DEVIATION
from agents.predictive.policy import MlpLstmPolicy
from agents.recurrent.compiled.head import Gradients, Head, array
from agents.recurrent.compiled.unroll import Unrolled, can_unroll
from agents.recurrent.encoding import CLIP
from agents.recurrent.learner import LossMaker
from agents.recurrent.sequences import Sequences
from pomdp_gym.compiling import njit


def can_learn(policy: Any) -> bool:
    return can_unroll(policy) and has_default_models(policy)


class ObservationLosses:
    NAMES: tuple[str, ...] = ("observation_loss",)

    def __init__(self, policy: MlpLstmPolicy, sequences: Sequences, memory: Unrolled) -> None:
        encoder, rows = policy.encoder, sequences.later_rows()
        self._head, self._log_deviation = (
            Head(policy.o_model.net, policy.actions.size),
            policy.o_model.log_deviation,
        )
        outputs, seen = self._head(memory.i_states, sequences.actions[rows]), sequences.codes[rows]
        losses, self._d_outputs = _cross_entropy(outputs, seen, np.array(encoder.symbol_sizes, int))
        if encoder.n_reals:
            reals = (seen[:, encoder.n_symbols :] - array(encoder.mean)) / array(encoder.deviation())
            learned = np.exp(array(self._log_deviation))
            deviation = learned + np.float32(MIN_DEVIATION)
            errors = (outputs[:, encoder.one_hot_size :] - reals.clip(-CLIP, CLIP)) / deviation
            losses += (0.5 * errors**2 + np.log(deviation) + 0.5 * np.log(2 * np.pi)).sum(1)
            self._d_outputs[:, encoder.one_hot_size :] = errors / deviation
            self._d_log_deviation = (1 - errors**2) * learned / deviation
        self.values = losses[:, None]

    def backward(
        self, weights: np.ndarray, found: Gradients, d_i_states: np.ndarray, d_next: np.ndarray
    ) -> None:
        self._head.backward(weights * self._d_outputs, found, d_i_states)
        if len(self._log_deviation):
            found[self._log_deviation] = (weights * self._d_log_deviation).sum(0)


class RewardLosses:
    NAMES: tuple[str, ...] = ("reward_loss", "ending_loss")

    def __init__(self, policy: MlpLstmPolicy, sequences: Sequences, memory: Unrolled) -> None:
        self._r_model, self._memory = policy.r_model, memory
        self._head = Head(policy.r_model.net, policy.actions.size)
        rows, ended = sequences.later_rows(), sequences.endings().astype(np.float32)
        outputs = self._head(memory.i_states, sequences.actions[rows])
        missed, logits = outputs[:, 0] - sequences.rewards[rows] / policy.reward_unit, [outputs[:, 1]]
        policy.r_model.notice(sequences.terminated)
        if policy.r_model.corrects:
            logits.append(logits[0] + correction(policy.r_model, memory.next_i_states))
        ending = sum(np.maximum(x, 0) + np.log1p(np.exp(-abs(x))) - ended * x for x in logits)
        self.values = np.stack([missed**2, ending], axis=1)
        self._slopes = 2 * missed, *(expit(x) - ended for x in logits)

    def backward(
        self, weights: np.ndarray, found: Gradients, d_i_states: np.ndarray, d_next: np.ndarray
    ) -> None:
        d_reward, d_ending, *informed = self._slopes
        self._head.backward(weights * np.stack([d_reward, d_ending], axis=1), found, d_i_states)
        if informed:
            d_informed, layer = weights[:, 1] * informed[0], self._r_model.correction
            found[layer.weight] = np.einsum("i,ij->j", d_informed, self._memory.next_i_states)[None]
            found[layer.bias] = d_informed.sum(keepdims=True)
            d_next += d_informed[:, None] * array(layer.weight)


PREDICTION_LOSSES: list[LossMaker] = [ObservationLosses, RewardLosses]


@njit(cache=True, fastmath=True)
def _cross_entropy(outputs: np.ndarray, seen: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Summed over the symbols, whose logits are the first columns of `outputs`, and its gradient there."""
    losses, slopes = np.zeros(len(outputs), np.float32), np.zeros_like(outputs)
    for row in range(len(outputs)):
        first = 0
        for symbol, size in enumerate(sizes):
            largest, total = outputs[row, first], np.float32(0)
            for k in range(first, first + size):
                largest = max(largest, outputs[row, k])
            for k in range(first, first + size):
                slopes[row, k] = np.exp(outputs[row, k] - largest)
                total += slopes[row, k]
            for k in range(first, first + size):
                slopes[row, k] /= total
            column = first + int(seen[row, symbol])
            losses[row] += np.log(total) + largest - outputs[row, column]
            slopes[row, column] -= 1
            first += size
    return losses, slopes
