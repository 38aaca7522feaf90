"""One cell, on one task, with one seed: choose a step size, train, and score."""

import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from agents.analysis.benchmark.exams import BATCH_STEPS, EXAMS, Exam, Questions
from agents.analysis.benchmark.predictor import Cell, Predictor

# As shares of the updates: when the step size is chosen, and when it starts its fall to 0. It falls in the
# same way before the choice, since a large step size would otherwise be judged by its noise.
CHOICE, FALL = 1 / 3, 3 / 4
RISING = 0.03  # a score was still rising if it gained this much during the fall, and could gain it again
VALIDATION_EPISODES, TEST_EPISODES = 256, 768
MAX_GRAD_NORM = 1.0

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Trial:
    cell: Cell
    task: str
    seed: int
    hidden_size: int
    updates: int
    learning_rates: tuple[float, ...]

    def run(self) -> Rows:
        """A row for each level. All cells and step sizes get the same episodes for the same seed."""
        exam = EXAMS[self.task]
        root = np.random.SeedSequence(self.seed, spawn_key=[zlib.crc32(self.task.encode())])
        weights, training, validation, test = root.spawn(4)
        rng = np.random.default_rng(validation)
        held_out = {level: exam.questions(level, VALIDATION_EPISODES, rng) for level in exam.trained_levels}
        with _isolated_torch():
            learners = []
            for rate in self.learning_rates:
                torch.default_generator.manual_seed(int(weights.generate_state(1, np.uint64)[0]))
                learners.append(_Learner(self, exam, rate, np.random.default_rng(training)))
                learners[-1].train_until(CHOICE)
            best = max(learners, key=lambda each: each.merit(held_out))
            before = best.train_until(FALL).scores(held_out)
            after = best.train_until(1).scores(held_out)
            rising = {
                level: min(after[level] - before[level], 1 - after[level]) > RISING for level in held_out
            }
            return list(self._rows(exam, best, rising, np.random.default_rng(test)))

    def _rows(
        self, exam: Exam, learner: "_Learner", rising: dict[int, bool], rng: np.random.Generator
    ) -> Iterator[dict[str, Any]]:
        predictor = learner.predictor
        for level in exam.levels:
            long = exam.long_questions(level, TEST_EPISODES, rng)
            score = predictor.honest_score(exam.questions(level, TEST_EPISODES, rng))
            yield {
                "level": level,
                "score": score,
                "long_score": np.nan if long is None else predictor.honest_score(long),
                "trained": level in exam.trained_levels,
                "rising": rising.get(level, False),
                "learning_rate": learner.rate,
                "hidden_size": predictor.memory.hidden_size,
                "parameters": predictor.n_parameters,
                "state_size": predictor.state_size,
                "steps_per_second": round(self.updates * BATCH_STEPS / max(learner.seconds, 1e-3)),
            }


class _Learner:
    """Adam on the cross-entropy from the exact posteriors. No episode is used twice."""

    def __init__(self, trial: Trial, exam: Exam, rate: float, rng: np.random.Generator) -> None:
        self.predictor = Predictor(trial.cell, trial.hidden_size, exam)
        self.rate, self.seconds = rate, 0.0
        self._parameters = list(self.predictor.parameters())
        is_real = not any(each.is_complex() for each in self._parameters)
        self._optimizer = torch.optim.Adam(self._parameters, rate, betas=(0.9, 0.99), fused=is_real)
        self._batches, self._done, self._updates = exam.batches(rng), 0, trial.updates

    def train_until(self, share: float) -> "_Learner":
        self.predictor.train()
        while self._done / self._updates < share:
            inputs, targets = next(self._batches)
            began = time.process_time()
            self._optimizer.param_groups[0]["lr"] = self.rate * _schedule(self._done / self._updates)
            self._optimizer.zero_grad()
            # Torch's softmax is several times slower along a short last dimension.
            logits = self.predictor(inputs.contiguous()).flatten(0, 2).T
            loss = -(targets.flatten(0, 2).T * logits.log_softmax(0)).sum() / logits.shape[1]
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._parameters, MAX_GRAD_NORM, foreach=True)
            self._optimizer.step()
            self._done += 1
            self.seconds += time.process_time() - began
        return self

    def scores(self, questions: dict[int, Questions]) -> dict[int, float]:
        return {level: self.predictor.score(each) for level, each in questions.items()}

    def merit(self, questions: dict[int, Questions]) -> float:
        """The mean score. A learner that has diverged comes last."""
        return float(np.nan_to_num(np.mean([*self.scores(questions).values()]), nan=-np.inf))


def _schedule(done: float) -> float:
    """The share of the step size that is used when this share of the updates is done."""
    left = 1 - (done / CHOICE if done < CHOICE else done)
    return min(1, left / (1 - FALL))


@contextmanager
def _isolated_torch() -> Iterator[None]:
    """One thread gives the same numbers with any `jobs`. Decaying states would slow to denormal numbers."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
