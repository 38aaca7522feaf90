"""One batch of experience, and what the RL losses need from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from agents.recurrent.policy import MlpLstmPolicy


@dataclass
class Rollout:
    """T steps of N envs, as arrays [T, N, ...]. Nothing is added to a reward at a time limit."""

    on_policy: np.ndarray  # the policy chose the action
    fresh: np.ndarray  # the step is an episode's first
    codes: np.ndarray
    previous_actions: np.ndarray
    inputs: np.ndarray
    memory_before: np.ndarray
    memory: np.ndarray
    i_states: np.ndarray
    logits: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_codes: np.ndarray  # at an episode's end, its last observation and not the next one's first
    terminated: np.ndarray
    done: np.ndarray

    @cached_property
    def sequences(self) -> np.ndarray:
        """Rows of (env, first step, length): the rollout cut wherever an episode begins."""
        begins = self.fresh.T.copy()
        begins[:, 0] = True
        flat = np.flatnonzero(begins)
        return np.column_stack([*np.divmod(flat, len(self.fresh)), np.diff(flat, append=begins.size)])

    def recompute(self, policy: MlpLstmPolicy, sequences: np.ndarray) -> tuple[np.ndarray, Tensor]:
        """The steps of `sequences`, as flat indices, and their i-states with gradients, in one RNN call."""
        env, first, length = sequences.T
        time = np.arange(length.max())[:, None]
        steps = (first + np.minimum(time, length - 1)) * self.fresh.shape[1] + env
        i_states, _ = policy.dynamics(
            policy.tensor(flatten(self.inputs)[steps]),
            policy.tensor(self.memory_before[first, env]),
            policy.tensor(self.fresh[first, env]),
        )
        real = np.flatnonzero(time < length)
        return steps.ravel()[real], i_states.flatten(0, 1).index_select(0, policy.tensor(real))


def flatten(array: np.ndarray) -> np.ndarray:
    """[T, N, ...] to [T × N, ...]."""
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])


def advantages(errors: np.ndarray, decay: np.ndarray) -> np.ndarray:
    """GAE: A_t = δ_t + decay_t A_{t+1}, all [T, N]. The decay is γλ, or 0 where the sum is cut."""
    result = errors.copy()
    for t in reversed(range(len(errors) - 1)):
        result[t] += decay[t] * result[t + 1]
    return result
