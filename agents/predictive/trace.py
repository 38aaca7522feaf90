"""What an agent makes of a given history."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from agents.recurrent.policy import MlpLstmPolicy


class Trace(NamedTuple):
    """A row for each of T observations. Predictions are by next action, and None without a predictor."""

    i_states: np.ndarray  # [T, H]
    action_probabilities: np.ndarray  # [T, A]
    values: np.ndarray  # [T], in the env's reward units
    rewards: np.ndarray | None = None  # [T, A], likewise
    observation_probabilities: np.ndarray | None = None  # [T, A, O]; several symbols lie side by side
    observation_means: np.ndarray | None = None  # [T, A, reals]
    ending_probabilities: np.ndarray | None = None  # [T, A]


@torch.no_grad()
def trace(policy: MlpLstmPolicy, observations: Sequence[Any], actions: Sequence[Any]) -> Trace:
    if len(observations) != len(actions) + 1:
        raise ValueError(
            f"found {len(observations)} observations and {len(actions)} actions; a history begins with the "
            "observation from reset, so it has one observation more"
        )
    codes = np.array([policy.encoder.codes(observation, 1) for observation in observations])
    policy.encoder.check(codes)
    inputs = policy.inputs(codes, np.append(policy.actions.n, policy.actions.from_env(actions)))
    i_states = policy.dynamics(policy.tensor(inputs), policy.dynamics.initial[None])[0][:, 0]
    values = policy.value_net(i_states)[:, 0] * policy.reward_unit
    columns = [i_states, policy.action_net(i_states).softmax(-1), values]
    if policy.predictor is not None:
        prediction = policy.predictor(i_states)
        mean, deviation = map(policy.tensor, policy.encoder.moments())
        predicted = (
            prediction.reward * policy.reward_unit,
            prediction.log_probabilities.exp(),
            prediction.mean * deviation + mean,
            prediction.ending_logit.sigmoid(),
        )
        columns += [column.unflatten(0, (len(codes), policy.actions.n)) for column in predicted]
    return Trace(*(column.cpu().numpy() for column in columns))
