"""A cell with the head that every cell gets, at the width that makes cells comparable."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.analysis.benchmark.exams import Exam, Questions
from agents.memory import Memory
from agents.memory.check import check_causality
from agents.memory.states import tensors_of

HEAD_SIZE = 64
WIDTHS = range(4, 1025, 4)
SCORED_AT_ONCE = 4096  # steps
CHECKED_EPISODES = 8


@dataclass(frozen=True)
class Cell:
    """A class of memory with its options, and the name that it has in the results."""

    label: str
    kind: type[Memory]
    options: dict[str, Any] = field(default_factory=dict)


class Predictor(nn.Module):
    """The head reads the cell's output alone, as a policy does."""

    def __init__(self, cell: Cell, hidden_size: int, exam: Exam) -> None:
        super().__init__()
        self.memory = cell.kind(exam.input_size, hidden_size, **cell.options)
        shape = len(exam.readouts), exam.top.n_actions
        self.head = nn.Sequential(
            nn.Linear(self.memory.hidden_size, HEAD_SIZE),
            nn.LayerNorm(HEAD_SIZE),
            nn.LeakyReLU(),
            nn.Linear(HEAD_SIZE, shape[0] * shape[1]),
            nn.Unflatten(-1, shape),
        )

    def forward(self, inputs: Tensor, first: int = 0) -> Tensor:
        """The logits [T − first, n, readouts, A], from whole episodes."""
        outputs, _ = self.memory.unroll(inputs, self.memory.initial_state(inputs.shape[1]))
        return self.head(outputs[first:] if first else outputs)

    @torch.no_grad()
    def score(self, questions: Questions) -> float:
        """NaN if the outputs are not finite."""
        self.eval()
        length = len(questions.inputs)
        parts = questions.inputs.split(SCORED_AT_ONCE // length, dim=1)
        logits = [self(part.contiguous(), length - len(questions.exact)) for part in parts]
        log_predicted = torch.cat(logits, dim=1)[:, :, questions.readout].double().log_softmax(-1)
        return (
            questions.score(np.asarray(log_predicted.numpy())) if log_predicted.isfinite().all() else np.nan
        )

    def honest_score(self, questions: Questions) -> float:
        """`score`, unless the trained cell reads the future, which it may do only once its weights move."""
        try:
            check_causality(self.eval().memory, questions.inputs[:, :CHECKED_EPISODES].contiguous())
        except ValueError as error:
            raise ValueError(f"the trained cell {type(self.memory).__name__} has no score: {error}") from None
        return self.score(questions)

    @property
    def n_parameters(self) -> int:
        return sum(each.numel() * (1 + each.is_complex()) for each in self.parameters() if each.requires_grad)

    @property
    def state_size(self) -> int:
        """The numbers in one episode's state."""
        return sum(
            each.numel() * (1 + each.is_complex()) for each in tensors_of(self.memory.initial_state(1))
        )


def matched_width(cell: Cell, exam: Exam, parameters: int) -> int:
    """The width at which the cell and its head come nearest to this many parameters."""
    counts, refusal = {}, None
    for width in WIDTHS:
        try:
            counts[width] = Predictor(cell, width, exam).n_parameters
        except Exception as error:  # a cell may take only some widths
            refusal = error
        if counts.get(width, 0) >= parameters:
            break
    if not counts:
        raise ValueError(
            f"cannot build the cell {cell.label}: {type(refusal).__name__}: {refusal}"
        ) from refusal
    return min(counts, key=lambda width: abs(counts[width] - parameters))
