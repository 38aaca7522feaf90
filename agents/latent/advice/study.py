"""A fit, and the return that is asked of it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agents.latent.advice.logged import LoggedReturn, logged_return, stretches
from agents.latent.advice.portraits import Portraits
from agents.latent.advice.unknown import Unknown
from agents.latent.conditional import ConditionalModel
from agents.latent.corpus import Corpus, Pieces
from agents.latent.episodes import Episodes
from agents.latent.parameters import Factors
from agents.latent.predictions import Prediction
from agents.latent.settings import MAX_HORIZON
from agents.latent.training import Trainer

LONGEST_DEFAULT_HORIZON = 1000
NEGLIGIBLE_WEIGHT = 1e-3  # of the discount, from which steps are not simulated


@dataclass(frozen=True, eq=False)
class Study:
    """Horizons and discounts count units of time, which are steps unless the log has a clock."""

    model: ConditionalModel
    counts: Factors
    trainer: Trainer
    state_names: tuple[str, ...]
    warnings: tuple[str, ...]
    predictions: tuple[Prediction, ...]
    seed: int
    discount: float
    given_horizon: int | None
    sees_rewards: bool

    def __post_init__(self) -> None:
        if np.ptp(self.episodes.rewards) == 0:
            raise ValueError("the log has no rewards that differ, so no policy is better than another")

    @property
    def corpus(self) -> Corpus:
        return self.trainer.corpus

    @property
    def episodes(self) -> Episodes:
        return self.corpus.episodes

    @property
    def reads_rewards(self) -> bool:
        """Whether the policy's belief does."""
        return self.sees_rewards and self.model.reads_rewards

    @cached_property
    def horizon(self) -> int:
        longest = np.add.reduceat(self.episodes.durations, self.episodes.begins).max()
        return self.given_horizon or min(max(int(longest + 1e-6), 1), self._reach, LONGEST_DEFAULT_HORIZON)

    @cached_property
    def weights(self) -> np.ndarray:
        """The discount of each unit that is simulated. The last stands for all after it."""
        return np.add.reduceat(
            self.discount ** np.arange(self.horizon), range(min(self.horizon, self._reach))
        )

    @cached_property
    def starts(self) -> Pieces:
        return stretches(self.episodes, self.horizon)

    @cached_property
    def first_rows(self) -> np.ndarray:
        """For each of `starts`, the row of `all_readings` that is known before its first action."""
        return self.episodes.rows_before[self.starts.begin]

    @cached_property
    def unknown(self) -> Unknown:
        return Unknown.of(self.episodes, self.discount, self.horizon)

    @cached_property
    def logged(self) -> LoggedReturn:
        return logged_return(self.episodes, self.starts, self.discount, self.horizon)

    @cached_property
    def portraits(self) -> Portraits:
        return Portraits(self.model, self.corpus, self.state_names)

    def rng(self, purpose: str, *numbers: int) -> np.random.Generator:
        return np.random.default_rng(
            np.random.SeedSequence(self.seed, spawn_key=(*purpose.encode(), *numbers))
        )

    @property
    def _reach(self) -> int:
        if self.discount == 1:
            return MAX_HORIZON
        return math.ceil(math.log(NEGLIGIBLE_WEIGHT, max(self.discount, 1e-9)))
