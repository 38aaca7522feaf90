"""How well a fit predicts each reading and the reward, one step ahead, in the log's own units."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from agents.latent.conditional import ConditionalModel
from agents.latent.corpus import Pieces
from agents.latent.episodes import Episodes
from agents.latent.scoring import Reader, as_columns

MOST_STEPS = 20_000
SHARING = 30.0  # the steps that draw a state's mean after one action toward its mean after any


class Prediction(NamedTuple):
    """The error is a root mean square for a real, and the share of wrong guesses for categories."""

    column: str
    is_real: bool
    error: float
    baseline: float  # the error from the action alone


def predictions(
    model: ConditionalModel, episodes: Episodes, learned: Pieces, tested: Pieces
) -> tuple[Prediction, ...]:
    """On the `tested` pieces. What each state shows on average comes from the `learned` ones."""
    learned, tested = learned.first(MOST_STEPS), tested.first(MOST_STEPS)
    before = Reader(model, episodes, tested).beliefs_before()
    steps, actions = tested.steps, episodes.actions[tested.steps]
    conditions = model.conditions.of_steps(episodes)[steps]
    rows = actions + conditions * len(episodes.action_names)
    ahead = np.empty_like(before)
    for row in np.unique(rows):
        ahead[rows == row] = before[rows == row] @ model.tables.transition[row]
    fitted = _Means(episodes, learned, Reader(model, episodes, learned).beliefs_after(), tested, ahead)
    plain = _Means(episodes, learned, np.ones((learned.n_steps, 1)), tested, np.ones((len(steps), 1)))

    def rows_of_table() -> Iterator[Prediction]:
        columns, values = as_columns(episodes)
        adjusted = model.conditions.adjusted(episodes) if episodes.columns else values
        for i, (name, categories) in enumerate(columns):
            known = ~np.isnan(values[steps, i])
            if known.any() and np.ptp(values[steps, i][known]) > 0:
                errors = fitted.errors(adjusted[:, i], categories), plain.errors(values[:, i], categories)
                yield Prediction(
                    name, categories is None, *(_size(each[known], categories) for each in errors)
                )
        if np.ptp(episodes.rewards) > 0:
            expected = (before * model.expected_rewards[conditions, actions]).sum(axis=1)
            errors = episodes.rewards[steps] - expected, plain.errors(episodes.rewards, None)
            yield Prediction(
                "cost" if episodes.is_cost else "reward", True, *(_size(each, None) for each in errors)
            )

    return tuple(rows_of_table())


class _Means(NamedTuple):
    """Predicts a column by its mean in each state after each action."""

    episodes: Episodes
    learned: Pieces
    beliefs: np.ndarray
    tested: Pieces
    ahead: np.ndarray

    def errors(self, values: np.ndarray, categories: tuple[str, ...] | None) -> np.ndarray:
        known = ~np.isnan(values[self.learned.steps])
        steps, beliefs, actual = self.learned.steps[known], self.beliefs[known], values[self.tested.steps]
        targets = (
            values[steps, None] if categories is None else values[steps, None] == np.arange(len(categories))
        )
        targets = targets.astype(float if categories is None else np.float32)
        overall = beliefs.T @ targets / (beliefs.sum(axis=0)[:, None] + 1e-9)
        predicted, taken = np.empty(len(actual)), self.episodes.actions[self.tested.steps]
        for action in np.unique(taken):
            own = self.episodes.actions[steps] == action
            means = (beliefs[own].T @ targets[own] + SHARING * overall) / (
                beliefs[own].sum(axis=0)[:, None] + SHARING
            )
            expected = self.ahead[taken == action] @ means
            predicted[taken == action] = expected[:, 0] if categories is None else expected.argmax(axis=1)
        return actual - predicted


def _size(errors: np.ndarray, categories: tuple[str, ...] | None) -> float:
    return float(np.mean(errors**2) ** 0.5 if categories is None else np.mean(errors != 0))
