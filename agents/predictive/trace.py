"""What an agent makes of a given history."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from agents.core.lookup import find_model
from agents.predictive.policy import MlpLstmPolicy
from agents.recurrent.actions import ListedActions


class Trace(NamedTuple):
    """A row for each of T observations.

    Probabilities and predictions are by next action. They are None where the actions cannot be listed, and
    the predictions are None without a predictor.
    """

    i_states: np.ndarray  # [T, H]
    action_probabilities: np.ndarray  # [T, A]
    values: np.ndarray  # [T], in the env's reward units
    rewards: np.ndarray | None = None  # [T, A], likewise
    observation_probabilities: np.ndarray | None = None  # [T, A, O]; several symbols lie side by side
    observation_means: np.ndarray | None = None  # [T, A, reals]
    ending_probabilities: np.ndarray | None = None  # [T, A]


@torch.no_grad()
def trace(
    policy: MlpLstmPolicy,
    observations: Sequence[Any],
    actions: Sequence[Any],
    rewards: Sequence[float] | None,
) -> Trace:
    if len(observations) != len(actions) + 1:
        raise ValueError(
            f"found {len(observations)} observations and {len(actions)} actions; a history begins with the "
            "observation from reset, so it has one observation more"
        )
    if rewards is None and not (policy.architecture.previous_reward and len(actions)):
        rewards = [0.0] * len(actions)
    if rewards is None or len(rewards) != len(actions):
        raise ValueError("give rewards, one for each action; an agent with previous_reward=True reads them")
    policy.set_training_mode(False)
    space, codes = policy.actions, np.concatenate([policy.encoder.codes(each, 1) for each in observations])
    policy.encoder.check(codes)
    previous = np.insert(space.from_env(actions), 0, 0, axis=0), np.float32([0, *rewards])  # type: ignore[arg-type]
    inputs = policy.inputs(codes, *previous, np.arange(len(codes)) == 0)  # type: ignore[arg-type]
    i_states = policy.dynamics.unroll(inputs[:, None], policy.dynamics.initial_state(1))[0][:, 0]
    listed = isinstance(space, ListedActions)
    probabilities = policy.action_outputs(i_states).softmax(-1) if listed else None
    columns = [i_states, probabilities, policy.values(i_states) * policy.reward_unit]
    if policy.predictive and listed:
        prediction, (reward, ending) = policy.o_model(i_states), policy.r_model(i_states)
        predicted = (
            reward * policy.reward_unit,
            prediction.log_probabilities.exp(),
            prediction.mean * policy.encoder.deviation() + policy.encoder.mean,
            ending.sigmoid(),
        )
        columns += [column.unflatten(0, (len(codes), space.size)) for column in predicted]
    arrays: Any = (None if column is None else column.cpu().numpy() for column in columns)
    return Trace(*arrays)


def numbered(env: Any, observations: Sequence[Any], actions: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The history with the numbers of the env's model in place of its names."""
    model = None if env is None else find_model(env)

    def number(value: Any, kind: str) -> Any:
        if not (isinstance(value, str) or value is None):
            return value
        if model is None:
            raise ValueError(f"the {kind} {value!r} is a name, which needs an agent whose env has a model")
        names = (*model.observation_names, None) if kind == "observation" else model.action_names
        if value not in names:
            raise ValueError(f"there is no {kind} {value!r}; the first are {', '.join(map(str, names[:12]))}")
        return names.index(value)

    return [number(each, "observation") for each in observations], [
        number(each, "action") for each in actions
    ]
