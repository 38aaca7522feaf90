"""The inferential reference: statistics of what followed each history and action (equations 3 to 12)."""

from typing import Any, NamedTuple

import numpy as np

from agents.recurrent.encoding import Encoder
from agents.recurrent.sequences import Sequences
from pomdp_gym.compiling import njit

WAYS = 8  # slots in which one (history, action) may lie
COUNT, MEAN, FIRST_SYMBOL = range(3)  # columns of the table


class Statistics(NamedTuple):
    """For each of M steps, what the reference knows of its history and action."""

    count: np.ndarray  # type: ignore[assignment]  # ν
    reward_mean: np.ndarray  # μ
    observation_counts: np.ndarray  # α − 1, [M, O]


class Reference:
    """A prefix tree held as a table of fixed size, keyed by a 64-bit hash of (history, action).

    When its slots are full, a newcomer replaces the least visited. A history that is not in the table, or
    that lies past the first piece of a long episode, is trained on its own sample, with a count of 1.
    `with_rewards` makes past rewards part of a history, for a memory that reads them.
    """

    def __init__(self, encoder: Encoder, megabytes: float, with_rewards: bool = False) -> None:
        if encoder.n_reals or encoder.picture_shapes:
            raise ValueError(
                "the inferential reference counts histories, and continuous observations never repeat; "
                "use replay targets"
            )
        self._offsets, self._with_rewards = encoder.offsets + FIRST_SYMBOL, with_rewards
        width = FIRST_SYMBOL + encoder.one_hot_size
        slots = max(1, int(megabytes * 1e6 / (8 + 4 * width)) // WAYS) * WAYS
        self.keys = np.zeros(slots, np.uint64)
        self.table = np.zeros((slots, width), np.float32)

    def update(self, histories: Sequences) -> None:
        _record(self.keys, self.table, *self._steps(histories))

    def statistics(self, histories: Sequences) -> Statistics:
        rows = _read(self.keys, self.table, *self._steps(histories))
        return Statistics(rows[:, COUNT], rows[:, MEAN], rows[:, FIRST_SYMBOL:])

    def _steps(self, histories: Sequences) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each step's key, the table's columns for its next observation, and its reward."""
        sequence, time = histories.steps()
        rows, codes = np.arange(len(time)) + sequence, histories.codes.astype(np.int64)
        parts = [codes[rows], histories.actions[rows + 1].reshape(len(rows), -1)]
        if self._with_rewards:
            parts.append((histories.rewards[rows].view(np.uint32) * (time > 0))[:, None])
        keys = _hash_prefixes(np.hstack(parts), time) * histories.first[sequence]
        return keys, codes[rows + 1] + self._offsets, histories.rewards[rows + 1]

    def state_dict(self) -> dict[str, Any]:
        """The used rows while they are few, and after that the table itself, which is too large to copy."""
        if np.count_nonzero(self.keys) > len(self.keys) // 8:
            return {"slots": None, "keys": self.keys.view(np.int64), "rows": self.table}
        slots = np.flatnonzero(self.keys)
        return {"slots": slots, "keys": self.keys[slots].view(np.int64), "rows": self.table[slots]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        slots = slice(None) if state["slots"] is None else state["slots"]
        self.keys, self.table = np.zeros(self.keys.shape, np.uint64), np.zeros(self.table.shape, np.float32)
        self.keys[slots], self.table[slots] = state["keys"].view(np.uint64), state["rows"]


@njit(cache=True)
def _mix(key: np.uint64, value: int) -> np.uint64:
    """SplitMix64's finalizer."""
    key = key + np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@njit(cache=True)
def _hash_prefixes(values: np.ndarray, time: np.ndarray) -> np.ndarray:
    """For each row, a key of its values and of those since the last time 0."""
    keys, key = np.zeros(len(time), np.uint64), np.uint64(0)
    for step in range(len(time)):
        if time[step] == 0:
            key = np.uint64(0)
        for value in values[step]:
            key = _mix(key, value)
        keys[step] = key
    return keys


@njit(cache=True)
def _slot(keys: np.ndarray, table: np.ndarray, key: np.uint64) -> int:
    """The key's slot, or else the least visited of those where it may lie."""
    first = np.int64(key % np.uint64(len(keys) // WAYS)) * WAYS
    for slot in range(first, first + WAYS):
        if keys[slot] == key or keys[slot] == 0:
            return slot
    return int(first + table[first : first + WAYS, COUNT].argmin())


@njit(cache=True)
def _observe(row: np.ndarray, columns: np.ndarray, reward: float) -> None:
    """Equations 6, 11 and 12."""
    for column in columns:
        row[column] += 1
    row[COUNT] += 1
    row[MEAN] += (reward - row[MEAN]) / row[COUNT]


@njit(cache=True)
def _record(
    keys: np.ndarray, table: np.ndarray, new: np.ndarray, columns: np.ndarray, rewards: np.ndarray
) -> None:
    for step in np.flatnonzero(new):
        slot = _slot(keys, table, new[step])
        if keys[slot] != new[step]:
            keys[slot], table[slot] = new[step], 0
        _observe(table[slot], columns[step], rewards[step])


@njit(cache=True)
def _read(
    keys: np.ndarray, table: np.ndarray, wanted: np.ndarray, columns: np.ndarray, rewards: np.ndarray
) -> np.ndarray:
    rows = np.zeros((len(wanted), table.shape[1]), np.float32)
    for step, key in enumerate(wanted):
        slot = _slot(keys, table, key)
        if key != 0 and keys[slot] == key:
            rows[step] = table[slot]
        else:
            _observe(rows[step], columns[step], rewards[step])
    return rows
