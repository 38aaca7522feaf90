"""Stretches of episodes, laid end to end: what replay stores, and what a memory is unrolled over."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

ROW_FIELDS = 6


class Sequences(NamedTuple):
    """B sequences. One of L steps has L + 1 rows: an observation each, with the step that led to it.

    So step t sees row t, and its action, reward and next observation are in row t + 1.
    """

    codes: np.ndarray
    actions: np.ndarray  # as the env got them; without meaning in an episode's first row
    rewards: np.ndarray
    on_policy: np.ndarray
    states: np.ndarray  # for a privileged agent, a table's true states or a simulator's features; else 0
    masks: np.ndarray  # the actions that are allowed; none where an episode with masks has ended

    lengths: np.ndarray  # [B], like the next three
    first: np.ndarray  # the sequence begins an episode
    terminated: np.ndarray
    truncated: np.ndarray
    memory: np.ndarray  # a packed state for each sequence that does not begin an episode

    @property
    def starts(self) -> np.ndarray:
        """Each sequence's first row."""
        return (self.lengths + 1).cumsum() - self.lengths - 1

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self)

    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        """For each step, its sequence and its time within it."""
        return _ranges(self.lengths)

    def later_rows(self) -> np.ndarray:
        """For each step, the row that has its action, its reward and its next observation."""
        sequences_so_far = np.arange(1, len(self.lengths) + 1).repeat(self.lengths)
        return np.arange(len(sequences_so_far)) + sequences_so_far

    def at_last_steps(self, flags: np.ndarray | bool) -> np.ndarray:
        """A flag for each step: its sequence's at the last one, and False before."""
        found = np.zeros(len(self.codes) - len(self.lengths), bool)
        found[self.lengths.cumsum() - 1] = flags
        return found

    def openings(self) -> np.ndarray:
        """Whether each row is an episode's first."""
        first = np.zeros(len(self.codes), bool)
        first[self.starts] = self.first
        return first

    def select(self, chosen: np.ndarray) -> "Sequences":
        sequence, time = _ranges(self.lengths[chosen] + 1)
        rows, slots = self.starts[chosen][sequence] + time, np.cumsum(~self.first) - 1
        return Sequences(
            *(column[rows] for column in self[:ROW_FIELDS]),
            *(column[chosen] for column in self[ROW_FIELDS:-1]),
            self.memory[slots[chosen[~self.first[chosen]]]],  # type: ignore[call-arg]
        )

    def split(self) -> list["Sequences"]:
        """Each sequence alone, in arrays of its own, so that keeping one does not keep them all."""
        found, slot = [], 0
        for i, (start, length) in enumerate(zip(self.starts.tolist(), self.lengths.tolist(), strict=True)):
            rows = (column[start : start + length + 1].copy() for column in self[:ROW_FIELDS])
            own = (column[i : i + 1].copy() for column in self[ROW_FIELDS:-1])
            end = slot + (not self.first[i])
            found.append(Sequences._make([*rows, *own, self.memory[slot:end].copy()]))
            slot = end
        return found

    def followed_by(self, later: "Sequences") -> "Sequences":
        """One sequence, and the one that goes on from it, as one."""
        rows = (np.concatenate([a, b[1:]]) for a, b in zip(self[:ROW_FIELDS], later, strict=False))
        ending = later.terminated, later.truncated
        return Sequences._make([*rows, self.lengths + later.lengths, self.first, *ending, self.memory])

    def cut(self, steps: int, memory: np.ndarray) -> tuple["Sequences", "Sequences"]:
        """One sequence as its first `steps` steps and the rest, which goes on from `memory`."""
        no = np.zeros(1, bool)
        early = [column[: steps + 1].copy() for column in self[:ROW_FIELDS]]
        late = [column[steps:].copy() for column in self[:ROW_FIELDS]]
        return (
            Sequences._make([*early, np.array([steps]), self.first, no, no, self.memory]),
            Sequences._make([*late, self.lengths - steps, no, self.terminated, self.truncated, memory]),
        )


def joined(parts: Sequence[Sequences]) -> Sequences:
    return Sequences._make(np.concatenate(column) for column in zip(*parts, strict=True))


def pack(parts: Sequence[Sequences]) -> dict[str, np.ndarray]:
    """Sequences as a few arrays, for a checkpoint."""
    return joined(parts)._asdict() if parts else {}


def unpack(arrays: dict[str, np.ndarray]) -> list[Sequences]:
    return Sequences(**arrays).split() if arrays else []


def state_numbers(states: np.ndarray) -> np.ndarray:
    """Of true states as `Sequences` holds them."""
    if states.dtype.kind == "f":
        raise ValueError("a simulator's states have no numbers; read state_features")
    return states


def state_features(states: np.ndarray, size: int) -> np.ndarray:
    """Of the same. A table's features are one-hot, and so are not stored."""
    return states if states.dtype.kind == "f" else (states[..., None] == np.arange(size)).astype(np.float32)


def _ranges(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs (i, j) with j < counts[i], in order."""
    owner = np.arange(len(counts)).repeat(counts)
    return owner, np.arange(len(owner)) - (counts.cumsum() - counts)[owner]
