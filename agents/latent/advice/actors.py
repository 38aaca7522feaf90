"""Whoever chooses the actions of a batch of episodes, in a model or along the log."""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np

from agents.latent.advice.planning import SituatedPlan
from agents.latent.advice.study import Study
from agents.latent.events import UNKNOWN
from agents.latent.filtering import StepEvidence, advance_each


class Situation(NamedTuple):
    """What is known before an action, in each of the episodes that still go on."""

    episodes: np.ndarray  # their numbers in the batch
    symbols: np.ndarray  # the latest observation; at first, the opening
    rows: np.ndarray  # the row of `all_readings` that stands for the latest readings
    context: np.ndarray
    allowed: np.ndarray  # [n, A]
    times: np.ndarray  # on the log's clock, if it has one


class Taken(NamedTuple):
    """The step that led to a situation."""

    actions: np.ndarray
    events: np.ndarray
    rewards: np.ndarray
    conditions: np.ndarray


class BatchActor(Protocol):
    def start(self, now: Situation) -> np.ndarray: ...

    def step(self, taken: Taken, now: Situation) -> np.ndarray: ...


class PlanActor:
    """The recommended policy: a plan, and a belief under the fit."""

    def __init__(self, study: Study, plan: SituatedPlan) -> None:
        self._study, self._plan = study, plan

    def start(self, now: Situation) -> np.ndarray:
        model, cells = self._study.model, self._study.corpus.cells[now.rows]
        groups = model.conditions.groups(now.context)
        self._beliefs = model.first_beliefs(now.symbols, cells, groups)
        return self._plan.actions(self._beliefs, groups, now.allowed)

    def step(self, taken: Taken, now: Situation) -> np.ndarray:
        model, beliefs = self._study.model, self._beliefs[now.episodes]
        events = taken.events if self._study.reads_rewards else np.full_like(taken.events, UNKNOWN)
        evidence = StepEvidence(taken.actions, now.symbols, events, self._study.corpus.cells[now.rows])
        advance_each(model.tables, beliefs, model.placed(evidence, taken.conditions))
        self._beliefs[now.episodes] = beliefs
        return self._plan.actions(beliefs, model.conditions.groups(now.context), now.allowed)


def first_situation(study: Study, starts: np.ndarray) -> Situation:
    """Of episodes that begin as some of the study's `starts` did."""
    episodes, rows, steps = study.episodes, study.first_rows[starts], study.starts.begin[starts]
    known = episodes.all_context[rows], episodes.allowed[steps], episodes.clock_times[steps]
    return Situation(np.arange(len(starts)), study.starts.opening[starts], rows, *known)
