"""What the planner returns: two bounds, and a policy that is an agent."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.planning.belief import ExactBelief, space_of, sparse_beliefs
from agents.planning.lower_bound import best_vectors
from agents.planning.names import NamedAgent
from pomdp_gym.model import POMDP


@dataclass(frozen=True, eq=False)
class Plan(NamedAgent):
    """`lower` and `upper` bound the best return from the start, in `horizon` steps or without a limit.

    The policy takes the action of the α-vector that is best for its belief. With a horizon, each step has
    vectors of its own, and those of the last step serve for any beyond it.
    `predict` takes the env's own observations, or those of `BeliefObservation`.
    """

    tracker: ExactBelief = field(repr=False)
    lower: float
    upper: float
    iterations: int
    vectors: np.ndarray = field(repr=False)  # [S, K]
    actions: np.ndarray = field(repr=False)  # [K], as the model numbers them
    horizon: int | None = None
    later: tuple[tuple[np.ndarray, np.ndarray], ...] = field(default=(), repr=False)  # from the second step

    @property
    def model(self) -> POMDP:
        return self.tracker.model

    def preferences(self, beliefs: np.ndarray, times: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        stages, best = np.minimum(times, len(self.later)), np.zeros(len(times), np.int64)
        for stage in np.unique(stages):
            vectors, actions = self.later[stage - 1] if stage else (self.vectors, self.actions)
            rows = stages == stage
            own = beliefs if rows.all() else beliefs[rows]
            proposed = actions[best_vectors(vectors, len(actions), *sparse_beliefs(own))[0]]
            best[rows] = best_allowed(proposed, allowed[rows], own, vectors, actions)
        return best[:, None] == np.arange(self.model.n_actions)

    def traced_step(self) -> Any:
        """Its step in torch, for `export`."""
        from agents.planning.traced import traced_plan

        return traced_plan(self)

    def _space_of(self, observation: Any) -> spaces.Space:
        return space_of(observation, self.observation_space)


def best_allowed(
    best: np.ndarray, allowed: np.ndarray, beliefs: np.ndarray, vectors: np.ndarray, actions: np.ndarray
) -> np.ndarray:
    """The `best` actions [n]. Where one is forbidden, that of the best α-vector whose action is allowed."""
    best, forbidden = best.copy(), ~allowed[np.arange(len(best)), best]
    if forbidden.any():
        values = np.where(allowed[forbidden][:, actions], beliefs[forbidden] @ vectors, -np.inf)
        best[forbidden] = actions[values.argmax(axis=1)]
    return best
