"""One batch of experience."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agents.recurrent.sequences import Sequences, state_features, state_numbers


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

    first: np.ndarray
    """The step is an episode's first."""
    codes: np.ndarray
    """The observations as flat rows: the symbols, counted from 0, then the reals, then the pixels."""
    i_states: np.ndarray
    """After the memory has read the observation."""
    action_outputs: np.ndarray
    """The policy's masked logits, or its means and log deviations."""
    actions: np.ndarray
    """As drawn. Those of a small discrete space are numbered from 0."""
    taken: np.ndarray
    """The same, clipped to a continuous space's bounds."""
    rewards: np.ndarray
    """In the env's units."""
    next_codes: np.ndarray
    """At an episode's end, its last observation and not the next one's first."""
    terminated: np.ndarray
    """The task ended."""
    done: np.ndarray
    """It ended, or reached its time limit."""
    on_policy: np.ndarray
    """The policy chose the action, and not `override_actions`."""
    masks: np.ndarray
    """The actions that were allowed."""
    next_masks: np.ndarray
    """A `VecEnv` hides those of an episode's last observation, so they allow nothing."""

    true_states: np.ndarray  # as in `Sequences`
    next_true_states: np.ndarray
    state_size: int  # 0 unless the agent is privileged
    start: Cursor
    memories: np.ndarray  # the packed states after the steps that have a slot; a state can be large
    slots: np.ndarray  # −1 for a step whose state was not kept

    @property
    def states(self) -> np.ndarray:
        """The numbers of a table's true states, for a privileged agent."""
        return state_numbers(self._revealed(self.true_states))

    @property
    def next_states(self) -> np.ndarray:
        return state_numbers(self._revealed(self.next_true_states))

    @property
    def state_features(self) -> np.ndarray:
        """The model's features of the true states, for a privileged agent."""
        return state_features(self._revealed(self.true_states), self.state_size)

    @property
    def next_state_features(self) -> np.ndarray:
        return state_features(self._revealed(self.next_true_states), self.state_size)

    def _revealed(self, states: np.ndarray) -> np.ndarray:
        if not self.state_size:
            raise ValueError("only an agent whose class has privileged = True may read the true states")
        return states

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
            rows(self.true_states[time, env], self.next_true_states),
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


def slots_of(keep: np.ndarray) -> np.ndarray:
    """`Rollout.slots`, from the mask of the steps whose state was kept."""
    return np.where(keep, keep.cumsum().reshape(keep.shape) - 1, -1)


def flatten(array: np.ndarray) -> np.ndarray:
    """[T, N, ...] to [T × N, ...]."""
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
