"""Exact POMDP models as Gymnasium environments."""

from pomdp_gym.model import POMDP, Outcome

__all__ = ["POMDP", "Outcome"]
