"""What a memory is trained on in each task, and what it is then asked."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from scipy.special import rel_entr, xlogy
from torch import Tensor

from pomdp_gym.domains.memory import Count, Delay, Evidence, KeyRecall, NBack, Shells
from pomdp_gym.domains.memory_task import MemoryTask

BATCH_STEPS = 512
BATCHES_AT_ONCE = 50  # the tasks step faster in large batches
LONGER = 4  # a long episode is this many times a training episode
ANSWERS_AN_EPISODE = 16  # a stream has so many questions that this many times fewer episodes will do


class Questions(NamedTuple):
    """Episodes of one level. The last steps of each are asked, as many as `exact` has."""

    inputs: Tensor  # [T, n, input_size]
    readout: int
    exact: np.ndarray  # [asked, n, A]
    guess: np.ndarray  # the same, from the current observation alone

    def score(self, log_predicted: np.ndarray) -> float:
        """1 − KL(exact ‖ predicted) / KL(exact ‖ guess): how much of the history's information is kept."""
        lost = xlogy(self.exact, self.exact).sum() - (self.exact * log_predicted).sum()
        return float(1 - lost / rel_entr(self.exact, self.guess).sum())


@dataclass(frozen=True)
class Exam:
    """A task whose level is the length of its episode, so that a long episode holds all the lower levels."""

    task: Any
    trained_levels: tuple[int, ...]
    further_levels: tuple[int, ...] = ()
    has_long_score: ClassVar[bool] = False

    @property
    def levels(self) -> tuple[int, ...]:
        return self.trained_levels + self.further_levels

    @property
    def lengths(self) -> set[int]:
        """Of the episodes that a cell is trained or asked on."""
        return {self.task(level).length for level in self.levels}

    @cached_property
    def top(self) -> MemoryTask:
        return self.task(self.trained_levels[-1])

    @property
    def sources(self) -> list[MemoryTask]:
        """The tasks that the training episodes come from, in equal shares."""
        return [self.top]

    @property
    def readouts(self) -> list[MemoryTask]:
        """The tasks whose posteriors are predicted, at every step of every training episode."""
        return [self.top]

    @cached_property
    def _symbol_counts(self) -> np.ndarray:
        space: Any = self.top.observation_space
        return space.nvec if space.shape else np.array([space.n])

    @property
    def input_size(self) -> int:
        return int(self._symbol_counts.sum())

    def inputs(self, episodes: np.ndarray) -> Tensor:
        """Each symbol of each observation, one-hot."""
        columns = (
            episodes.reshape(*episodes.shape[:2], -1) + self._symbol_counts.cumsum() - self._symbol_counts
        )
        return torch.zeros(*episodes.shape[:2], self.input_size).scatter_(2, torch.from_numpy(columns), 1)

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        """Fresh inputs [T, n, input_size] and their exact posteriors [T, n, readouts, A], without end."""
        sources, readouts, n = self.sources, self.readouts, BATCH_STEPS // self.top.length
        share = -(-n * BATCHES_AT_ONCE // len(sources))
        while True:
            episodes = np.concatenate([task.episodes(share, rng) for task in sources], axis=1)
            episodes = rng.permutation(episodes, axis=1)[:, : n * BATCHES_AT_ONCE]
            targets = np.stack([task.posteriors(episodes) for task in readouts], axis=2, dtype=np.float32)
            yield from zip(
                self.inputs(episodes).split(n, 1), torch.from_numpy(targets).split(n, 1), strict=True
            )

    def questions(self, level: int, n: int, rng: np.random.Generator) -> Questions:
        """From `n` episodes of the env at this level."""
        task = self.task(level)
        return self._asked(task, task.first_question, n, rng)

    def long_questions(self, level: int, n: int, rng: np.random.Generator) -> Questions | None:
        """From the steps past the length of training. None where a longer episode is a higher level."""
        return None

    def _asked(self, task: MemoryTask, first: int, n: int, rng: np.random.Generator) -> Questions:
        episodes = task.episodes(n, rng)
        levels = [each.level for each in self.readouts]
        readout = levels.index(task.level) if task.level in levels else 0
        guess = np.array([task.guess(observations) for observations in episodes[first:]])
        return Questions(self.inputs(episodes), readout, task.posteriors(episodes)[first:], guess)


@dataclass(frozen=True)
class StreamExam(Exam):
    """A task that asks at every step. Where its level changes the answer, each level has its own readout."""

    shares_readout: bool = False
    has_long_score = True

    @property
    def lengths(self) -> set[int]:
        return {*super().lengths, LONGER * self.top.length}

    @property
    def sources(self) -> list[MemoryTask]:
        return [self.task(level) for level in self.trained_levels]

    @property
    def readouts(self) -> list[MemoryTask]:
        return [self.top] if self.shares_readout else self.sources

    def questions(self, level: int, n: int, rng: np.random.Generator) -> Questions:
        return super().questions(level, n // ANSWERS_AN_EPISODE, rng)

    def long_questions(self, level: int, n: int, rng: np.random.Generator) -> Questions:
        task = self.task(level, LONGER * self.top.length)
        return self._asked(task, self.top.length, n // ANSWERS_AN_EPISODE // (LONGER - 1), rng)


EXAMS: dict[str, Exam] = {
    exam.task.__name__: exam
    for exam in (
        Exam(Delay, (2, 4, 8, 16, 24, 40, 60), further_levels=(120, 240)),
        Exam(Count, (2, 4, 8, 16, 24, 40, 64), further_levels=(128, 256)),
        Exam(Shells, (1, 2, 3, 4, 6, 8, 11, 15), further_levels=(30, 60)),
        StreamExam(NBack, (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16)),
        StreamExam(KeyRecall, (2, 3, 4, 6, 8, 12, 16), shares_readout=True),
        StreamExam(Evidence, (4, 8, 16, 32, 64, 128)),
    )
}
