"""One batch of experience."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agents.recurrent.sequences import Sequences


class Overrides(NamedTuple):
    """Actions [T, N, ...] that take the place of the policy's wherever the mask [T, N] is set."""

    mask: np.ndarray
    actions: np.ndarray


class Cursor(NamedTuple):
    """Where each of N envs stands between two steps."""

    first: np.ndarray  # the next step is an episode's first
    codes: np.ndarray
    actions: np.ndarray  # of the step before, like the rewards; without meaning where `first` is set
    rewards: np.ndarray
    memory: np.ndarray  # the packed state before `codes` is read
    states: np.ndarray  # as in `Sequences`


@dataclass
class Rollout:
    """T steps of N envs, as arrays [T, N, ...]. Nothing is added to a reward at a time limit."""

    start: Cursor
    on_policy: np.ndarray  # the policy chose the action
    memories: np.ndarray  # the packed states after the steps that have a slot; a state can be large
    slots: np.ndarray  # −1 for a step whose state was not kept
    masks: np.ndarray  # the actions that were allowed
    next_masks: np.ndarray  # a `VecEnv` hides those of an episode's last observation, so they allow nothing

    first: np.ndarray
    codes: np.ndarray
    states: np.ndarray
    i_states: np.ndarray
    action_outputs: np.ndarray  # masked
    actions: np.ndarray  # as drawn
    taken: np.ndarray  # as the env got them
    rewards: np.ndarray
    next_codes: np.ndarray  # at an episode's end, its last observation and not the next one's first
    next_states: np.ndarray
    terminated: np.ndarray
    done: np.ndarray

    def memory_after(self, steps: np.ndarray) -> np.ndarray:
        """The packed states after the steps with these flat indices."""
        slots = self.slots.ravel()[steps]
        if (slots < 0).any():
            raise ValueError("the rollout did not keep these states; ask for them in states_to_keep")
        return self.memories[slots]

    @cached_property
    def bounds(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The env, the first step and the length of each sequence. One begins wherever an episode does."""
        begins = self.first.T.copy()
        begins[:, 0] = True
        flat = np.flatnonzero(begins)
        return *np.divmod(flat, len(self.first)), np.diff(flat, append=begins.size)

    @cached_property
    def sequences(self) -> Sequences:
        env, time, lengths = self.bounds
        first, last = self.first[time, env], (time + lengths - 1, env)
        openings = np.cumsum(lengths + 1) - lengths - 1
        is_step = np.ones(self.first.size + len(env), bool)
        is_step[openings] = False

        def rows(opening: np.ndarray | bool, after: np.ndarray) -> np.ndarray:
            column = np.empty((len(is_step), *after.shape[2:]), after.dtype)
            column[openings], column[is_step] = opening, flatten(after.swapaxes(0, 1))
            return column

        return Sequences(
            rows(self.codes[time, env], self.next_codes),
            rows(self.start.actions[env], self.taken),
            rows(self.start.rewards[env], self.rewards),
            rows(True, self.on_policy),
            rows(self.states[time, env], self.next_states),
            rows(self.masks[time, env], self.next_masks),
            lengths,
            first,
            self.terminated[last],
            self.done[last] & ~self.terminated[last],
            self.start.memory[env[~first]],
        )

    def steps_of(self, chosen: np.ndarray) -> np.ndarray:
        """The flat indices of the steps of these sequences, end to end."""
        env, time, lengths = (column[chosen] for column in self.bounds)
        offsets = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths - time, lengths)
        return offsets * self.first.shape[1] + np.repeat(env, lengths)


def flatten(array: np.ndarray) -> np.ndarray:
    """[T, N, ...] to [T × N, ...]."""
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
