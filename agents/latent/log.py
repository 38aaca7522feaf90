"""Reading a log of steps from a CSV file."""

from __future__ import annotations

import csv
import math
import re
import unicodedata
import warnings
from array import array
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import TextIO

import numpy as np

from agents.latent.episodes import MAX_ACTIONS, MAX_OBSERVATIONS, MAX_STEPS, UNOBSERVED, Episodes

COLUMNS = ("episode", "action", "observation", "reward")
MAX_BYTES, HEADER_LINES = 2**30, 20
FLAGS = dict.fromkeys(("", "0", "0.0", "false", "no"), False) | dict.fromkeys(
    ("1", "1.0", "true", "yes"), True
)
WHOLE = re.compile(r"([+-]?\d+)(?:[.,]0+)?")
REAL = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan", re.IGNORECASE)
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def read_log(path: str | PathLike[str]) -> Episodes:
    """Read a UTF-8 table with the columns episode, action, observation, reward and, optionally, terminated.

    A row is an action and what followed it. A row with no action holds its episode's first observation.
    A fault raises a ValueError that names the row.
    """
    file = Path(path).expanduser()
    if (size := file.stat().st_size) > MAX_BYTES:
        raise ValueError(f"{path} has {size:,} bytes; the limit is {MAX_BYTES:,}")
    log = _Log()
    with file.open(encoding="utf-8-sig", newline="") as text:
        try:
            if (n_lines := sum(1 for line in text if line.strip())) > MAX_STEPS + 1:
                raise ValueError(f"it has {n_lines - 1:,} rows; the limit is {MAX_STEPS:,}")
            for number, cells in _rows(text):
                try:
                    log.add(*cells)
                except ValueError as error:
                    raise ValueError(f"row {number}: {error}") from None
            return log.episodes()
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{path}: {error}") from None


def _rows(text: TextIO) -> Iterator[tuple[int, list[str]]]:
    """The number of each row that is not empty, and its cells in the order of COLUMNS, then terminated."""
    header_row, delimiter, names = _find_header(text)
    wanted = [*COLUMNS, "terminated"] if "terminated" in names else COLUMNS
    for name in wanted:
        if names.count(name) != 1:
            fault = "more than one column" if name in names else "no column"
            raise ValueError(
                f"row {header_row}: the header has {fault} {name!r}; it needs {', '.join(COLUMNS)}"
            )
    pick, width = itemgetter(*map(names.index, wanted)), len(names)
    text.seek(0)
    reader = csv.reader(
        islice(text, header_row, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    for number, row in enumerate(reader, header_row + 1):
        if any(map(str.strip, row[width:])):
            raise ValueError(f"row {number}: it has {len(row)} cells, and the header has {width}")
        cells = [cell.strip() for cell in pick(row + [""] * (width - len(row)))]
        if any(cells):
            yield number, cells


def _find_header(text: TextIO) -> tuple[int, str, list[str]]:
    """The row, delimiter and names of the first line that names the most of our columns."""
    text.seek(0)
    candidates = [
        (
            number,
            delimiter,
            [
                name.strip().lower()
                for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ],
        )
        for number, line in enumerate(islice(text, HEADER_LINES), 1)
        for delimiter in ",;\t"
    ]
    return max(candidates, key=lambda found: len(set(found[2]) & set(COLUMNS)), default=(1, ",", []))


class _Vocabulary:
    """Numbers the names of actions or observations as they appear."""

    def __init__(self, kind: str, limit: int) -> None:
        self.kind, self.limit = kind, limit
        self.names: dict[str, int] = {}
        self._cells: dict[str, int] = {}

    def number(self, cell: str) -> int:
        if cell not in self._cells:
            self._cells[cell] = self.names.setdefault(self._name(cell), len(self.names))
            if len(self.names) > self.limit:
                raise ValueError(f"there are more than {self.limit:,} different {self.kind}s, the limit")
        return self._cells[cell]

    def in_order(self) -> tuple[tuple[str, ...], np.ndarray]:
        """The names, with numbers first and by value, and the new number of each old one."""
        names = sorted(self.names, key=lambda name: (int(name) if WHOLE.fullmatch(name) else math.inf, name))
        spellings: dict[str, str] = {}
        for name in names:
            look = unicodedata.normalize("NFKC", name).casefold().rstrip(".\0")
            if (other := spellings.setdefault(look, name)) != name:
                warnings.warn(f"{other!r} and {name!r} are read as two different {self.kind}s", stacklevel=4)
        return tuple(names), np.argsort([self.names[name] for name in names])

    def _name(self, cell: str) -> str:
        if whole := WHOLE.fullmatch(cell):
            return whole[1]  # a column with empty cells is often saved as 1.0, 2.0
        if not cell:
            raise ValueError(f"the {self.kind} is missing")
        if REAL.fullmatch(cell):
            raise ValueError(
                f"the {self.kind} {cell} is a real number; it should be a name or a whole number, "
                "so put real values into bins first"
            )
        return unicodedata.normalize("NFC", " ".join(cell.split()))


class _Log:
    """The rows so far. Those of different episodes may be interleaved."""

    def __init__(self) -> None:
        self.action_names = _Vocabulary("action", MAX_ACTIONS)
        self.observation_names = _Vocabulary("observation", MAX_OBSERVATIONS)
        self.labels: dict[str, int] = {}
        self.owners, self.actions, self.observations, self.rewards = (
            array("I"),
            array("H"),
            array("H"),
            array("d"),
        )
        self.first_observations, self.terminated = array("h"), array("B")

    def add(self, label: str, action: str, observation: str, reward: str, terminated: str = "") -> None:
        if not label:
            raise ValueError("the episode is missing")
        if (ended := FLAGS.get(terminated.lower())) is None:
            raise ValueError(f"terminated is {terminated!r}; it should be true, false, 1 or 0")
        seen, is_new = self.observation_names.number(observation), label not in self.labels
        episode = self.labels.setdefault(label, len(self.labels))
        if is_new:
            self.first_observations.append(UNOBSERVED if action else seen)
            self.terminated.append(False)
        if self.terminated[episode]:
            raise ValueError(f"episode {label} has already ended; give each episode a label of its own")
        if action:
            self.owners.append(episode)
            self.actions.append(self.action_names.number(action))
            self.observations.append(seen)
            self.rewards.append(_reward(reward))
        elif not is_new or (reward and _reward(reward)):
            raise ValueError(
                "the action is missing; only an episode's first row, with no reward, may lack one"
            )
        self.terminated[episode] = ended

    def episodes(self) -> Episodes:
        if not self.actions:
            raise ValueError("it has no row with an action")
        order, lengths = (
            np.argsort(self.owners, kind="stable"),
            np.bincount(self.owners, minlength=len(self.labels)),
        )
        action_names, action_numbers = self.action_names.in_order()
        observation_names, observation_numbers = self.observation_names.in_order()
        first = np.append(observation_numbers, UNOBSERVED)[self.first_observations]
        return Episodes(
            action_numbers[self.actions][order],
            observation_numbers[self.observations][order],
            np.array(self.rewards)[order],
            lengths[lengths > 0],
            np.array(self.terminated)[lengths > 0],
            first[lengths > 0],
            action_names,
            observation_names,
        )


def _reward(cell: str) -> float:
    if not cell:
        raise ValueError("the reward is missing")
    if "," in cell and GROUPED.fullmatch(cell):
        raise ValueError(
            f"the reward {cell} is ambiguous; write {cell.replace(',', '')} or {cell.replace(',', '.')}"
        )
    try:
        value = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"the reward is {cell!r}; it should be a finite number")
    return value
