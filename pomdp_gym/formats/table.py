"""A sparse table written with wildcards, in which the last write to a cell wins."""

from array import array
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from pomdp_gym.formats.limits import MAX_ENTRIES

ANY = -1


class TooLargeError(Exception):
    """A table would pass MAX_ENTRIES. `line` is the statement most to blame."""

    def __init__(self, line: int) -> None:
        self.line = line


class WildcardTable:
    """Keeps the writes as they were given, so a wildcard costs nothing until its cells are asked for.

    Cells are arrays [axes, N], and rows are cells without the last axis. Write everything before reading.
    """

    def __init__(self, *shape: int) -> None:
        self.shape = shape
        self._patterns = array("i")
        self._values = array("d")
        self._lines = array("i")
        self._marks = array("b")
        # Cells start at 0. With this write, every cell has a last one.
        self.write([ANY] * len(shape), 0.0, line=0)

    def write(self, pattern: Sequence[int], value: float, line: int) -> None:
        if len(self._values) > MAX_ENTRIES:
            raise TooLargeError(line)
        self._patterns.extend(pattern)
        self._values.append(value)
        self._lines.append(line)
        self._marks.append(False)

    def write_many(
        self, pattern: Sequence[int | np.ndarray], values: np.ndarray, line: int, mark: bool
    ) -> None:
        """A write for each value. Where the pattern holds an array, it has an index for each."""
        if len(self._values) + len(values) > MAX_ENTRIES:
            raise TooLargeError(line)
        cells = np.empty((len(values), len(pattern)), np.intc)
        for axis, indices in enumerate(pattern):
            cells[:, axis] = indices
        self._patterns.frombytes(cells.tobytes())
        self._values.frombytes(values.tobytes())
        self._lines.extend(array("i", [line]) * len(values))
        self._marks.extend(array("b", [mark]) * len(values))

    def read(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value and the mark of each cell."""
        winner = np.zeros(cells.shape[1], dtype=np.int64)
        for fixed, writes in self._groups:
            keys, wanted = self._keys(self._axes[:, writes], fixed), self._keys(cells, fixed)
            at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            winner = np.maximum(winner, np.where(keys[at] == wanted, writes[at], 0))
        return np.asarray(self._values)[winner], np.asarray(self._marks)[winner] != 0

    def nonzero(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The nonzero cells in these rows: the row's position in `rows`, the column, the value, the mark."""
        width = self.shape[-1]
        total = 0
        for writes, first, count, whole_row in self._matches(rows):
            total += int(count.sum()) * (width if whole_row else 1)
            if total > MAX_ENTRIES:
                raise TooLargeError(self._lines[writes[first[count.argmax()]]])
        candidates = [np.zeros(0, dtype=np.int64)]
        for writes, first, count, whole_row in self._matches(rows):
            row = np.repeat(np.arange(len(count)), count)
            if whole_row:
                candidates.append((row[:, None] * width + np.arange(width)).ravel())
            else:
                within = np.arange(len(row)) - (np.cumsum(count) - count)[row]
                candidates.append(row * width + self._axes[-1, writes[first[row] + within]])
        flat = np.sort(np.concatenate(candidates))
        row, column = np.divmod(flat[np.diff(flat, prepend=-1) > 0], width)
        value, mark = self.read(np.vstack([rows[:, row], column], dtype=np.int32))
        kept = value != 0
        return row[kept], column[kept], value[kept], mark[kept]

    def last_line(self, row: np.ndarray) -> int:
        """The line of the last write to the cells that begin with `row`, or 0 if there is none."""
        leading = self._axes[: len(row)]
        touches = ((leading == row[:, None]) | (leading == ANY)).all(axis=0)
        return self._lines[np.flatnonzero(touches)[-1]]

    @cached_property
    def _axes(self) -> np.ndarray:
        return np.asarray(self._patterns).reshape(-1, len(self.shape)).T

    @cached_property
    def _groups(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each set of axes without wildcards: the last write of each such pattern, sorted by key."""
        kinds = sum((axis != ANY).astype(np.int64) << bit for bit, axis in enumerate(self._axes))
        groups = []
        for kind in np.unique(kinds):
            latest_first = np.flatnonzero(kinds == kind)[::-1]
            fixed = self._axes[:, latest_first[0]] != ANY
            _, first = np.unique(self._keys(self._axes[:, latest_first], fixed), return_index=True)
            groups.append((fixed, latest_first[first]))
        return groups

    def _matches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, bool]]:
        """For each group: its nonzero writes, and the first and the number of those that touch each row."""
        for fixed, writes in self._groups:
            if len(writes := writes[np.asarray(self._values)[writes] != 0]):
                keys, wanted = self._keys(self._axes[:-1, writes], fixed), self._keys(rows, fixed)
                first = np.searchsorted(keys, wanted)
                yield writes, first, np.searchsorted(keys, wanted, side="right") - first, not fixed[-1]

    def _keys(self, cells: np.ndarray, fixed: np.ndarray) -> np.ndarray:
        keys = np.zeros(cells.shape[1], dtype=np.int64)
        for axis, size, counts in zip(cells, self.shape, fixed, strict=False):
            if counts:
                keys = keys * size + axis
        return keys
