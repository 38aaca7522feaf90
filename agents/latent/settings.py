"""The latent agent's settings. Each is a flag of train.py."""

from dataclasses import dataclass
from numbers import Real

DEFAULT_STATES, MAX_STATES = 256, 1024


@dataclass(frozen=True)
class LatentSettings:
    """Planning in a fitted POMDP."""

    gamma: float | None = None
    """Discount. By default the model's, or 0.99 where the env has no model."""
    max_states: int = DEFAULT_STATES
    """The most latent states. Held-out episodes choose how many of them are used."""

    def __post_init__(self) -> None:
        from pomdp_gym._checks import whole_number  # here, so that --help does not load gymnasium

        if self.gamma is not None and not (isinstance(self.gamma, Real) and 0 <= self.gamma <= 1):
            raise ValueError(f"the discount is {self.gamma!r}; it should lie in [0, 1]")
        if whole_number("max_states", self.max_states) > MAX_STATES:
            raise ValueError(f"max_states is {self.max_states:,}; the limit is {MAX_STATES:,}")
