"""PASQL's settings. Each is a flag of train.py."""

import json
from dataclasses import dataclass
from typing import Any

from agents.core.settings import Checked, checked, setting


@dataclass(frozen=True)
class PASQLSettings(Checked):
    """Periodic agent-state Q-learning."""

    period: int = setting(1, least=1, most=10_000)
    """Number of phases, each with its own Q table. Period 1 is ordinary agent-state Q-learning."""
    window: int | None = setting(None, least=1, most=64)
    """The agent state is this many recent steps. By default it is the last observation alone."""
    include_actions: bool = True
    """Whether a window holds the action before each observation too."""
    behavior: str | None = None
    """The behavior policy as JSON: probabilities by phase, agent state and action. Uniform by default."""
    epsilon: float = setting(1.0, least=0, most=1)
    """Share of steps that follow the behavior; the rest are greedy. The theorem's limit needs 1."""
    gamma: float | None = setting(None, least=0, most=1)
    """Discount. By default the model's, or 0.99 where the env has no model."""
    step_size: float | None = setting(None, above=0, most=1)
    """A constant step size. By default it is (1 + (1 - gamma) visits) ^ -step_exponent."""
    step_exponent: float = setting(1.0, above=0, most=1)
    """How fast the default step size falls. Convergence needs more than 0.5."""
    temperature: float = setting(0.0, least=0)
    """Above 0, a log-sum-exp replaces the max, and the learned policy is a softmax."""
    search: bool = False
    """Run PASQL under many behaviors, and keep the policy that does best in rollouts."""
    trial_steps: int = setting(50_000, least=5, most=10**13)
    """Steps that the search spends on one behavior: four fifths to learn, the rest on rollouts."""

    def __post_init__(self) -> None:
        if self.behavior is not None:
            object.__setattr__(self, "behavior", self._behavior_as_json())
        super().__post_init__()

    def _behavior_as_json(self) -> str:
        """One spelling for each behavior, so that spacing does not make a different run."""
        from agents.tabular.checks import numbers, periodic_policy  # here, so that --help loads no numpy

        try:
            given: Any = json.loads(self.behavior) if isinstance(self.behavior, str) else self.behavior
        except json.JSONDecodeError as error:
            raise ValueError(f"behavior should be JSON, as in [[[0.2, 0.8], [1, 0]]]: {error}") from None
        periodic_policy("behavior", given, (checked("period", self.period, int, least=1), None, None))
        return json.dumps(numbers("behavior", given).tolist())
