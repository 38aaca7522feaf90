"""One batch of experience, and what the RL losses need from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from agents.recurrent.policy import MlpLstmPolicy


@dataclass
class Rollout:
    """T steps of N envs, as arrays [T, N, ...]. Rewards are the env's own: nothing is added at a time limit."""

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


def advantages(errors: np.ndarray, decay: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A_t = δ_t + decay_t × w_{t+1} × A_{t+1}, all [T, N].

    With decay γλ (0 at an episode's end) and weights 1 this is GAE. With weights min(1, π / μ) it is
    V-trace (Espeholt et al., 2018), which corrects for actions that the policy π did not choose.
    """
    result = errors.copy()
    carry = decay[:-1] * weights[1:]
    for t in reversed(range(len(carry))):
        result[t] += carry[t] * result[t + 1]
    return result
