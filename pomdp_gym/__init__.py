"""Exact POMDP models as Gymnasium environments. Importing the package registers its ids."""

from pomdp_gym.model import POMDP, Outcome
from pomdp_gym.registration import make_model, register

__all__ = ["POMDP", "Outcome", "make_model", "register"]
