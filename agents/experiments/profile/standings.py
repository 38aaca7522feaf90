"""From scores to the levels that each cell holds, and to the rankings that are clear."""

from statistics import median_low
from typing import NamedTuple

import numpy as np
import pandas as pd

from agents.analysis.benchmark.exams import EXAMS
from agents.experiments.report.intervals import Estimate, estimate, mean

HELD = 0.9
FEWEST_SEEDS = 3  # for a clear ranking
CLEAR_GAP = 0.1


class Curve(NamedTuple):
    """One cell on one task."""

    levels: np.ndarray
    scores: np.ndarray  # [levels, seeds]
    trained: np.ndarray
    rising: np.ndarray  # for most seeds

    @classmethod
    def of(cls, rows: pd.DataFrame, column: str = "score") -> "Curve":
        scores, by_level = rows.pivot(index="level", columns="seed", values=column), rows.groupby("level")
        trained, rising = by_level.trained.all().to_numpy(), by_level.rising.mean().to_numpy() >= 0.5
        return cls(scores.index.to_numpy(), scores.to_numpy(float), trained, rising)

    @property
    def estimate(self) -> Estimate:
        return estimate(mean, [self.scores])

    @property
    def diverged(self) -> bool:
        """Whether some seed's outputs were not finite."""
        return bool(np.isnan(self.scores).any())

    @property
    def n_held(self) -> int:
        return int(median_low(self.n_held_by_seed))

    @property
    def n_held_by_seed(self) -> np.ndarray:
        """How many levels each seed holds, from the lowest up to the first that it fails."""
        return np.cumprod(self.scores >= HELD, axis=0).sum(axis=0)

    def is_clearly_above(self, other: "Curve") -> bool:
        """Each seed holds a level that none of the other's holds, and there it is well ahead of them all."""
        if min(self.scores.shape[1], other.scores.shape[1]) < FEWEST_SEEDS:
            return False
        between = slice(other.n_held_by_seed.max(), self.n_held_by_seed.min())
        gaps = self.scores[between].min(axis=1) - other.scores[between].max(axis=1)
        return bool((gaps >= CLEAR_GAP).any())


def curves(scores: pd.DataFrame, column: str = "score") -> dict[str, dict[str, Curve]]:
    """By task and then by cell, for the tasks that have this column."""
    return {
        str(task): {str(cell): Curve.of(own, column) for cell, own in rows.groupby("cell", sort=False)}
        for task, rows in scores.groupby("task", sort=False)
        if column == "score" or EXAMS[str(task)].has_long_score
    }
