"""Lookahead on numpy arrays, for one observed symbol and listed actions.

Tests hold each equal to its torch path.
"""

from typing import Any

import numpy as np
from scipy.special import expit
from torch import nn

from agents.memory.overrides import is_plain
from agents.predictive.models import ActionHead, ObservationModel, RewardModel
from agents.predictive.policy import MlpLstmPolicy
from agents.recurrent.actor import make_actor
from agents.recurrent.compiled.head import Head, array, is_default_head, log_softmax


def has_default_models(policy: Any) -> bool:
    o_model, r_model = policy.o_model, policy.r_model
    return (
        policy.input_layout() is not None
        and (is_plain(o_model, ObservationModel) and is_default_head(o_model.net, ActionHead))
        and (is_plain(r_model, RewardModel) and is_default_head(r_model.net, ActionHead))
        and (r_model.correction is None or is_plain(r_model.correction, nn.Linear))
    )


def can_predict(policy: MlpLstmPolicy) -> bool:
    return (policy.encoder.n_symbols, policy.encoder.n_reals) == (1, 0) and has_default_models(policy)


def action_values(
    policy: MlpLstmPolicy,
    i_states: np.ndarray,
    memory: np.ndarray,
    gamma: float,
    rng: np.random.Generator,
    samples: int,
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
        informed = ending + correction(r_model, imagined) if r_model.corrects else ending
        future += expit(-informed) * actor.values(imagined)
    return reward + gamma * future / samples


def correction(r_model: Any, next_i_states: np.ndarray) -> np.ndarray:
    layer = r_model.correction
    return np.einsum("ij,j->i", next_i_states, array(layer.weight)[0]) + array(layer.bias)
