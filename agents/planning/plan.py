"""What the planner returns: two bounds, and a policy that is an agent."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from agents.planning.belief import Beliefs, ExactBelief, sparse_beliefs
from agents.planning.lower_bound import best_vectors
from pomdp_gym.model import POMDP


class PlanState(NamedTuple):
    """Each env's belief, action and step. After another action, `_replace(actions=...)`."""

    beliefs: Beliefs
    actions: np.ndarray
    times: np.ndarray


@dataclass(frozen=True, eq=False)
class Plan:
    """`lower` and `upper` bound the best return from the start, in `horizon` steps or without a limit.

    The policy takes the action of the α-vector that is best for its belief. With a horizon, each step has
    vectors of its own, and those of the last step serve for any beyond it.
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

    def for_env(self, env: Any) -> Plan:
        """The same plan, taking and giving the numbers of `env`, whose names may have another order."""
        return replace(self, tracker=self.tracker.for_env(env))

    def predict(
        self,
        observation: ArrayLike,
        state: PlanState | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, PlanState]:
        """SB3's `predict`, on one observation or a batch. Pass the state back: it holds the belief.

        Takes the env's own observations, or those of `BeliefObservation`. The policy is always deterministic.
        """
        given, (before, taken, times) = np.asarray(observation), state or (None, None, np.array(-1))
        beliefs = self.tracker.advance(before, taken, given, None, episode_start)
        own = np.zeros(len(beliefs), np.int64)
        times = own + np.where(np.asarray(episode_start, bool).ravel(), 0, times + 1)
        stages = np.minimum(times, len(self.later))
        sparse = sparse_beliefs(beliefs)
        for stage in np.unique(stages):
            vectors, choices = self.later[stage - 1] if stage else (self.vectors, self.actions)
            own = np.where(stages == stage, choices[best_vectors(vectors, len(choices), *sparse)[0]], own)
        actions = self.tracker.numbering.env_actions[own]
        shape = given.shape[:-1] if given.dtype.kind == "f" else given.shape
        return actions.reshape(shape).copy(), PlanState(beliefs, actions, times)
