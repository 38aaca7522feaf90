"""What the memory tasks share: symbols arrive, and an answer changes nothing but the reward."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from pomdp_gym.generative import BatchedPOMDP, KnownReturns
from pomdp_gym.trackers import Tracker

MAX_STEPS = 10_000


class MemoryTask(BatchedPOMDP):
    """An episode has `length` steps. From the step `first_question` on, the right answer pays 1.

    A task gives its rule on *hidden* values, and its exact filter on *beliefs*. Both are arrays with a row
    for each episode. A state is the number of the step, followed by the hidden values.
    """

    n_actions, discount = 4, 1.0
    prior: np.ndarray
    """The belief before any observation."""

    def __init__(self, level: int, length: int, first_question: int) -> None:
        self.level, self.length, self.first_question = int(level), int(length), int(first_question)
        self.tracker = TaskBelief(self)

    @abstractmethod
    def begin(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """The hidden values before the first step."""

    @abstractmethod
    def advance(self, hidden: np.ndarray, t: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
        """The hidden values and the observations at the steps `t`."""

    def answers(self, hidden: np.ndarray) -> np.ndarray:
        return hidden[:, 0]

    @abstractmethod
    def condition(self, beliefs: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """The beliefs after one more observation."""

    def posterior(self, beliefs: np.ndarray) -> np.ndarray:
        """The probability that each answer is right, [n, A]."""
        return beliefs[:, : self.n_actions]

    def guess(self, observations: np.ndarray) -> np.ndarray:
        """The posterior at a question, given its own observation alone."""
        return np.full((len(observations), self.n_actions), 1 / self.n_actions)

    def blind_accuracy(self) -> float:
        """How often the likeliest answer under `guess` is right."""
        return 1 / self.n_actions

    def best_accuracies(self) -> np.ndarray:
        """How often the likeliest answer under the posterior is right, at each question."""
        return np.ones(self.length - self.first_question)

    def sample_starts(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return self._arrive(self.begin(n, rng), np.zeros(n, int), rng)

    def sample_steps(
        self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        t, hidden = states[:, 0], states[:, 1:]
        rewards = (t >= self.first_question) & (actions == self.answers(hidden))
        return *self._arrive(hidden, t + 1, rng), rewards.astype(float), t + 1 >= self.length

    def _arrive(self, hidden: np.ndarray, t: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
        hidden, observations = self.advance(hidden, t, rng)
        return np.concatenate([t[:, None], hidden], axis=1), observations

    def episodes(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """The observations of `n` whole episodes, [length, n, ...]. No action could change them."""
        hidden, seen = self.begin(n, rng), []
        for t in range(self.length):
            hidden, observations = self.advance(hidden, np.full(n, t), rng)
            seen.append(observations)
        return np.array(seen)

    def posteriors(self, episodes: np.ndarray) -> np.ndarray:
        """The posterior of the answer after each observation of `episodes`, [T, n, A]."""
        return np.array([self.posterior(beliefs).copy() for beliefs in self._beliefs(episodes)])

    def _beliefs(self, episodes: np.ndarray) -> Iterator[np.ndarray]:
        beliefs = np.tile(self.prior, (episodes.shape[1], 1))
        for observations in episodes:
            yield (beliefs := self.condition(beliefs, observations))

    def known_returns(self, horizon: int | None, discount: float) -> KnownReturns:
        steps = np.arange(self.first_question, self.length)
        weights = np.where(steps < (horizon or self.length), float(discount) ** steps, 0)
        total = float(weights.sum())
        best = float(weights @ self.best_accuracies())
        return KnownReturns(total / self.n_actions, total * self.blind_accuracy(), best)

    def describe(self, state: np.ndarray) -> str:
        return f"step {state[0]}, at which the right answer is {self.answers(state[None, 1:])[0]}"


class TaskBelief(Tracker):
    """A task's exact belief. `task.posterior(state)` gives the probability of each answer."""

    def __init__(self, task: MemoryTask) -> None:
        self.task, self.size = task, len(task.prior)

    def start(self, observations: Any) -> np.ndarray:
        return self.update(np.tile(self.task.prior, (len(observations), 1)), None, observations)

    def update(self, state: np.ndarray, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        return self.task.condition(state, np.asarray(observations))

    def features(self, state: np.ndarray) -> np.ndarray:
        return state.astype(np.float32)
