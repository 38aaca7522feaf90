"""The predictor's losses and lookahead on numpy arrays, for one observed symbol and listed actions.

Tests hold each equal to its torch path, gradients included.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit
from torch import nn

from agents.memory.overrides import is_plain
from agents.predictive.models import ActionHead, ObservationModel, RewardModel
from agents.predictive.policy import MlpLstmPolicy
from agents.recurrent.actor import make_actor
from agents.recurrent.compiled.head import Gradients, Head, array, is_default_head, log_softmax
from agents.recurrent.compiled.unroll import Unrolled
from agents.recurrent.sequences import Sequences


def can_predict(policy: MlpLstmPolicy) -> bool:
    o_model, r_model, encoder = policy.o_model, policy.r_model, policy.encoder
    return (
        (encoder.n_symbols, encoder.n_reals) == (1, 0)
        and policy.input_layout() is not None
        and (is_plain(o_model, ObservationModel) and is_default_head(o_model.net, ActionHead))
        and (is_plain(r_model, RewardModel) and is_default_head(r_model.net, ActionHead))
        and (r_model.correction is None or is_plain(r_model.correction, nn.Linear))
    )


def observation_entropy(policy: MlpLstmPolicy, i_states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    logs = log_softmax(Head(policy.o_model.net, policy.actions.size)(i_states, actions))
    return -np.einsum("ij,ij->i", np.exp(logs), logs)


def action_values(
    policy: MlpLstmPolicy,
    i_states: np.ndarray,
    memory: np.ndarray,
    gamma: float,
    rng: np.random.Generator,
    samples: int,
    curiosity: Callable[[np.ndarray], np.ndarray] | None,
) -> np.ndarray:
    """Q for each i-state and each action in turn, [M × A]."""
    actor, r_model, n_actions = make_actor(policy), policy.r_model, policy.actions.size
    actions = np.tile(np.arange(n_actions), len(i_states))
    logs = log_softmax(Head(policy.o_model.net)(i_states).reshape(len(actions), -1))
    chances, (reward, ending) = np.exp(logs), Head(r_model.net)(i_states).reshape(-1, 2).T
    future, never_first = np.zeros_like(reward), np.zeros(len(actions), bool)
    for _ in range(samples):
        codes = policy.o_model.draw_symbols(chances, rng).astype(np.float32)
        imagined = actor.branch(actor.inputs(codes, actions, reward, never_first), memory)
        informed = ending + _correction(r_model, imagined) if r_model.corrects else ending
        future += expit(-informed) * actor.values(imagined)
    bonus = curiosity(-np.einsum("ij,ij->i", chances, logs)) if curiosity else 0
    return reward + bonus + gamma * future / samples


class PredictionLosses:
    """`values` [N, 3] has each step's losses, by `NAMES`, when the targets are the replayed samples."""

    NAMES = ("observation_loss", "reward_loss", "ending_loss")

    def __init__(self, policy: MlpLstmPolicy, sequences: Sequences) -> None:
        self._r_model, self._memory = policy.r_model, Unrolled(policy, sequences)
        self._heads = [Head(model.net, policy.actions.size) for model in (policy.o_model, policy.r_model)]
        steps = np.arange(len(self._memory.i_states))
        rows, ended = steps + sequences.steps()[0] + 1, np.zeros(len(steps), np.float32)
        ended[sequences.lengths.cumsum() - 1] = sequences.terminated
        logits, outputs = (head(self._memory.i_states, sequences.actions[rows]) for head in self._heads)
        logs, seen = log_softmax(logits), (steps, sequences.codes[rows, 0].astype(np.int64))
        missed, endings = outputs[:, 0] - sequences.rewards[rows] / policy.reward_unit, [outputs[:, 1]]
        policy.r_model.notice(sequences.terminated)
        if policy.r_model.corrects:
            endings.append(endings[0] + _correction(policy.r_model, self._memory.next_i_states))
        ending = sum(np.maximum(x, 0) + np.log1p(np.exp(-abs(x))) - ended * x for x in endings)
        self.values = np.stack([-logs[seen], missed**2, ending], axis=1)
        d_logits = np.exp(logs)
        d_logits[seen] -= 1
        self._slopes = d_logits, 2 * missed, *(expit(x) - ended for x in endings)

    def gradients(self, weights: np.ndarray) -> Gradients:
        """Of the sum of `weights` × `values`."""
        (d_logits, d_reward, d_ending, *informed), memory = self._slopes, self._memory
        found: Gradients = {}
        d_i_states, d_next = np.zeros_like(memory.i_states), None
        self._heads[0].backward(weights[:, :1] * d_logits, found, d_i_states)
        self._heads[1].backward(weights[:, 1:] * np.stack([d_reward, d_ending], axis=1), found, d_i_states)
        if informed:
            d_informed, layer = weights[:, 2] * informed[0], self._r_model.correction
            found[layer.weight] = np.einsum("i,ij->j", d_informed, memory.next_i_states)[None]
            found[layer.bias] = d_informed.sum(keepdims=True)
            d_next = d_informed[:, None] * array(layer.weight)
        memory.backward(d_i_states, found, d_next)
        return found


def _correction(r_model: Any, next_i_states: np.ndarray) -> np.ndarray:
    layer = r_model.correction
    return np.einsum("ij,j->i", next_i_states, array(layer.weight)[0]) + array(layer.bias)
