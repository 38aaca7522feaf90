"""A learner beside the exact analysis of its env's model."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from agents.tabular.joint import Joint, OutOfReachError, check_discount, make_joint, model_state_update
from agents.tabular.limit import induced_mdp
from agents.tabular.modeled_env import ModeledEnv
from agents.tabular.policies import joint_value, learned_policy
from agents.tabular.q_table import QTable
from agents.tabular.rule import Rule

# Under a time limit the analysis takes each step in turn, at a cost counted in transitions.
MAX_WORK, LEAST_WORK_OF_A_STEP = 10**10, 50_000


class Diagnostics:
    """Remembers each costly answer, and each refusal, since a run asks again at every evaluation."""

    def __init__(self, modeled: ModeledEnv, period: int, rule: Rule) -> None:
        self.modeled, self.period, self.rule = modeled, period, rule
        self._behavior: np.ndarray | None = None
        self._limit: np.ndarray | None = None

    def metrics(self, table: QTable) -> dict[str, float]:
        metrics, model, time_limit = {}, self.modeled.model, self.modeled.time_limit
        if self._joint is not None:
            with suppress(OutOfReachError):
                if time_limit is None:
                    check_discount(model)
                policy = learned_policy(table.q, self.rule.temperature)
                metrics["pasql/exact_return"] = joint_value(self._joint, policy, model.discount, time_limit)
        if (limit := self.limit(table.behavior)) is not None:
            defined = ~np.isnan(limit)
            distance, visits = np.abs(table.q - limit)[defined], table.visits[defined]
            metrics["pasql/limit_distance"] = float(distance.max())
            if visits.any():
                metrics["pasql/mean_limit_distance"] = float(np.average(distance, weights=visits))
        return metrics

    def limit(self, behavior: np.ndarray) -> np.ndarray | None:
        """The limit under `behavior`, or None if there is none to be had."""
        if behavior is not self._behavior and self.rule.epsilon == 1 and self._joint is not None:
            self._behavior, self._limit = behavior, None
            with suppress(OutOfReachError):
                self._limit = induced_mdp(*self.arguments(behavior)).q
        return self._limit

    def arguments(self, behavior: np.ndarray) -> tuple:
        """Those of `pasql_limit`."""
        model, agent_state, time_limit = self.modeled
        return (
            replace(model, discount=self.rule.gamma),
            behavior,
            agent_state,
            time_limit,
            self.rule.temperature,
        )

    @cached_property
    def _joint(self) -> Joint | None:
        model, agent_state, time_limit = self.modeled
        try:
            joint = make_joint(model, model_state_update(model, agent_state), self.period)
        except OutOfReachError:
            return None
        work = (time_limit or 0) * max(joint.transition.nnz * self.period, LEAST_WORK_OF_A_STEP)
        return joint if work <= MAX_WORK else None
