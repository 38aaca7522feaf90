"""A fitted model with tables for each condition."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agents.latent.conditions import Conditions
from agents.latent.events import UNKNOWN
from agents.latent.filtering import StepEvidence
from agents.latent.fitted import FittedModel, finished
from agents.latent.parameters import Factors
from agents.latent.pooling import stacked, unstacked
from agents.latent.training import Trainer


@dataclass(frozen=True, eq=False)
class ConditionalModel:
    """`average` is the model of all conditions together, and `cases` has that of each."""

    average: FittedModel
    cases: tuple[FittedModel, ...]
    conditions: Conditions
    reads_rewards: bool = True  # as evidence; not if a sensor says the same

    @classmethod
    def plain(cls, model: FittedModel | ConditionalModel) -> ConditionalModel:
        return model if isinstance(model, ConditionalModel) else cls(model, (model,), Conditions())

    @classmethod
    def of(cls, average: FittedModel, counts: Factors, trainer: Trainer) -> ConditionalModel:
        corpus, cases = trainer.corpus, [average]
        if (n := corpus.conditions.size) > 1:
            tables = zip(*unstacked(trainer.tables(counts), n), strict=True)
            cases = [
                average._replace(factors=finished(Factors(*own), average.openings, average.events))
                for own in tables
            ]
        return cls(average, tuple(cases), corpus.conditions, corpus.reads_rewards)

    @property
    def n_states(self) -> int:
        return self.average.factors.n_states

    @cached_property
    def tables(self) -> Factors:
        """Stacked, for inference."""
        tables = self.cases[0].factors
        if len(self.cases) > 1:
            tables = stacked(Factors._make(map(np.stack, zip(*(c.factors for c in self.cases), strict=True))))
        return tables if self.reads_rewards else tables._replace(reward=np.ones_like(tables.reward))

    @cached_property
    def expected_rewards(self) -> np.ndarray:
        """[condition, A, K]"""
        return np.array([case.expected_rewards() for case in self.cases])

    def first_beliefs(self, openings: np.ndarray, cells: np.ndarray, groups: np.ndarray) -> np.ndarray:
        beliefs = np.empty((len(openings), self.n_states), np.float32)
        for group in np.unique(groups):
            own = groups == group
            beliefs[own] = self.cases[group].first_beliefs(openings[own], cells[own])
        return beliefs

    def placed(self, evidence: StepEvidence, conditions: np.ndarray) -> StepEvidence:
        """With the numbers that its actions and events have in `tables`."""
        average, events = self.average, evidence.events
        return evidence._replace(
            actions=evidence.actions + conditions * len(average.factors.transition),
            events=np.where(events == UNKNOWN, UNKNOWN, events + conditions * len(average.events.action)),
        )
