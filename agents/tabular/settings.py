"""PASQL's settings. Each is a flag of train.py."""

import json
from dataclasses import dataclass

LIMITS = {"period": 10_000, "window": 64, "trial_steps": 10**13}


@dataclass(frozen=True)
class PASQLSettings:
    """Periodic agent-state Q-learning."""

    period: int = 1
    """Number of phases, each with its own Q table. Period 1 is ordinary agent-state Q-learning."""
    window: int | None = None
    """The agent state is this many recent steps. By default it is the last observation alone."""
    include_actions: bool = True
    """Whether a window holds the action before each observation too."""
    behavior: str | None = None
    """The behavior policy as JSON: probabilities by phase, agent state and action. Uniform by default."""
    epsilon: float = 1.0
    """Share of steps that follow the behavior; the rest are greedy. The theorem's limit needs 1."""
    gamma: float | None = None
    """Discount. By default the model's, or 0.99 where the env has no model."""
    step_size: float | None = None
    """A constant step size. By default it is (1 + (1 - gamma) visits) ^ -step_exponent."""
    step_exponent: float = 1.0
    """How fast the default step size falls. Convergence needs more than 0.5."""
    temperature: float = 0.0
    """Above 0, a log-sum-exp replaces the max, and the learned policy is a softmax."""
    search: bool = False
    """Run PASQL under many behaviors, and keep the policy that does best in rollouts."""
    trial_steps: int = 50_000
    """Steps that the search spends on one behavior: four fifths to learn, the rest on rollouts."""

    def __post_init__(self) -> None:
        # Imported here, so that --help loads neither numpy nor gymnasium.
        from agents.tabular.checks import check_temperature, numbers, periodic_policy
        from pomdp_gym._checks import whole_number

        whole_number("period", self.period)
        whole_number("trial_steps", self.trial_steps, least=5)
        check_temperature(self.temperature)
        if self.window is not None:
            whole_number("window", self.window)
        for name, most in LIMITS.items():
            if (value := getattr(self, name)) is not None and value > most:
                raise ValueError(f"{name} is too large; the limit is {most:,}")
        for name in ("epsilon", "gamma"):
            if (value := getattr(self, name)) is not None and not 0 <= value <= 1:
                raise ValueError(f"{name} is {value}; it should lie in [0, 1]")
        for name in ("step_size", "step_exponent"):
            if (value := getattr(self, name)) is not None and not 0 < value <= 1:
                raise ValueError(f"{name} is {value}; it should lie in (0, 1]")
        if self.behavior is not None:
            try:
                given = json.loads(self.behavior) if isinstance(self.behavior, str) else self.behavior
            except json.JSONDecodeError as error:
                raise ValueError(f"behavior should be JSON, as in [[[0.2, 0.8], [1, 0]]]: {error}") from None
            periodic_policy("behavior", given, (self.period, None, None))
            # One spelling for each behavior, so that spacing does not make a different run.
            object.__setattr__(self, "behavior", json.dumps(numbers("behavior", given).tolist()))
