"""The latent agent's settings. Each is a flag of train.py."""

from dataclasses import dataclass, field

from agents.core.settings import Checked, setting

DEFAULT_STATES, MAX_STATES = 256, 1024
MAX_HORIZON = 10_000  # of a recommendation


@dataclass(frozen=True)
class LatentSettings(Checked):
    """Planning in a fitted POMDP."""

    gamma: float | None = setting(None, least=0, most=1)
    """Discount. By default the model's, or 0.99 where the env has no model."""
    max_states: int = setting(DEFAULT_STATES, least=1, most=MAX_STATES)
    """The most latent states. Held-out episodes choose how many of them are used."""
    previous_reward: bool = field(default=False, metadata={"formerly": False})
    """Use each reward as evidence on the state while acting, and plan for that."""
