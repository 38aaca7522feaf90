"""Exact POMDP models as Gymnasium environments. Importing the package registers its ids."""

from pomdp_gym.env import POMDPEnv
from pomdp_gym.formats import load_pomdp, save_pomdp
from pomdp_gym.model import POMDP, Outcome
from pomdp_gym.registration import make_model, register

__all__ = ["POMDP", "Outcome", "POMDPEnv", "load_pomdp", "make_model", "register", "save_pomdp"]
