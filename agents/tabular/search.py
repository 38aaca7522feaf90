"""A model-free search over behaviors, since PASQL's result depends on which one it is given."""

from typing import Any

import numpy as np

from agents.tabular.pasql import PASQL
from agents.tabular.policies import greedy
from agents.tabular.settings import PASQLSettings
from agents.tabular.table import Table
from pomdp_gym._checks import whole_number

SOFTNESS = (0.002, 0.05)  # the range of a behavior's share of uniform actions
MUTATIONS = 4  # cells given a random action, on average; the geometric tail escapes local optima


class BehaviorSearch(PASQL):
    """Runs PASQL afresh under one behavior after another, and keeps the policy that does best in rollouts.

    Each behavior after the first is a mutated, softened copy of the best greedy policy so far. `q`,
    `behavior` and `predict` are those of the best trial. The arguments are PASQL's, and `trial_steps`.
    """

    def __init__(self, *args: Any, trial_steps: int = PASQLSettings.trial_steps, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.trial_steps = whole_number("trial_steps", trial_steps, least=5)
        self.scores: list[float] = []  # each finished trial's mean return in rollouts
        self.best_score = -np.inf
        self._trial = self._table

    def diagnose(self) -> dict[str, float]:
        metrics = super().diagnose()
        if self.scores:
            metrics |= {"search/best_return": self.best_score, "search/trials": len(self.scores)}
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "scores": np.array(self.scores), "trial": self._trial.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.scores = np.asarray(state["scores"]).tolist()
        self.best_score = max(self.scores, default=-np.inf)
        self._trial = Table.restore(state["trial"], self.q.shape) if self.scores else self._table

    def _arguments(self) -> dict[str, Any]:
        return {**super()._arguments(), "trial_steps": self.trial_steps}

    def _advance(self, steps: int) -> tuple[float, int]:
        """A trial's rollouts are taken all at once, when the count of steps reaches the trial's end."""
        total, episodes, end = 0.0, 0, self.num_timesteps + steps
        rollout_steps = self.trial_steps // 5
        while True:
            spent = end - len(self.scores) * self.trial_steps
            due = min(spent, self.trial_steps - rollout_steps) - self._trial.steps
            returns, ended = self._trial.learn(self._loop, self._rule, due)
            total, episodes = total + returns, episodes + ended
            if spent < self.trial_steps:
                return total, episodes
            score = self._rollouts(self._loop, self._trial, rollout_steps)
            # A tie moves too, so that the search can drift across a plateau.
            if score >= self.best_score:
                self._table, self.best_score = self._trial, score
            self.scores.append(score)
            self._trial = Table(
                self._propose(np.random.default_rng(self._stream("propose", len(self.scores))))
            )
            self._loop.restart(self._stream("learn", len(self.scores)))

    def _propose(self, rng: np.random.Generator) -> np.ndarray:
        actions, n_actions = greedy(self.q), self.q.shape[-1]
        seen = np.flatnonzero(self.visits.sum(axis=-1))
        mutated = rng.choice(seen, rng.geometric(1 / (MUTATIONS + 1)) - 1)
        actions.flat[mutated] = rng.integers(n_actions, size=len(mutated))
        softness = np.exp(rng.uniform(*np.log(SOFTNESS)))
        return (1 - softness) * np.eye(n_actions)[actions] + softness / n_actions
