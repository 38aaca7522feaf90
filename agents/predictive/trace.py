"""What an agent makes of a given history."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from agents.core.lookup import find_model
from agents.core.spaces import mapped
from agents.predictive.policy import MlpLstmPolicy
from agents.recurrent.actions import EnumerableActions
from agents.recurrent.layers import masked
from agents.recurrent.tracker import NetworkTracker


class Trace(NamedTuple):
    """A row for each of T observations.

    Probabilities and predictions are by next action. They are None where the actions cannot be enumerated,
    and the predictions are None without a predictor.
    """

    i_states: np.ndarray  # [T, H]
    action_probabilities: np.ndarray  # [T, A]
    values: np.ndarray  # [T], in the env's reward units
    rewards: np.ndarray | None = None  # [T, A], likewise
    observation_probabilities: np.ndarray | None = None  # [T, A, O]; several symbols lie side by side
    observation_means: np.ndarray | None = None  # [T, A, reals]
    ending_probabilities: np.ndarray | None = None  # [T, A]
    action_values: np.ndarray | None = None  # [T, A], of Q-learning only, as values; −inf if forbidden


@torch.no_grad()
def trace(
    policy: MlpLstmPolicy,
    observations: Sequence[Any],
    actions: Sequence[Any],
    rewards: Sequence[float] | None,
    action_masks: Any,
) -> Trace:
    if len(observations) != len(actions) + 1:
        raise ValueError(
            f"found {len(observations)} observations and {len(actions)} actions; a history begins with the "
            "observation from reset, so it has one observation more"
        )
    if rewards is not None and len(rewards) != len(actions):
        raise ValueError(f"found {len(rewards)} rewards and {len(actions)} actions; give one for each action")
    i_states, space = policy.tensor(_i_states(policy, observations, actions, rewards)), policy.actions
    enumerable = isinstance(space, EnumerableActions)
    masks = (
        np.ones((1, 1), bool) if action_masks is None else space.masks_from_env(action_masks, len(i_states))
    )
    probabilities = masked(policy.action_outputs(i_states), masks).softmax(-1) if enumerable else None
    columns = [i_states, probabilities, policy.values(i_states) * policy.reward_unit]
    if policy.predictive and enumerable:
        prediction, (reward, ending) = policy.o_model(i_states), policy.r_model(i_states)
        predicted = (
            reward * policy.reward_unit,
            prediction.log_probabilities.exp(),
            prediction.mean * policy.encoder.deviation() + policy.encoder.mean,
            ending.sigmoid(),
        )
        columns += [column.unflatten(0, (len(observations), space.size)) for column in predicted]
    arrays: Any = (None if column is None else column.cpu().numpy() for column in columns)
    if not policy.architecture.greedy:
        return Trace(*arrays)
    q = np.where(masks, policy.action_values(i_states, masks).cpu().numpy() * policy.reward_unit, -np.inf)
    greedy = np.eye(space.size, dtype=q.dtype)[q.argmax(1)]
    return Trace(*arrays)._replace(action_probabilities=greedy, values=q.max(1), action_values=q)


def _i_states(
    policy: MlpLstmPolicy,
    observations: Sequence[Any],
    actions: Sequence[Any],
    rewards: Sequence[float] | None,
) -> np.ndarray:
    tracker = NetworkTracker(policy)
    first, *later = (mapped(lambda part: np.asarray(part)[None], each) for each in observations)
    states = [tracker.start(first)]
    for t, observation in enumerate(later):
        reward = None if rewards is None else [rewards[t]]
        states.append(tracker.update(states[-1], [actions[t]], observation, reward))
    return tracker.features(np.concatenate(states))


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
