"""Exact POMDP models as Gymnasium environments. Importing the package registers its ids."""

from pomdp_gym.env import POMDPEnv
from pomdp_gym.formats import MODEL_SUFFIXES, load_pomdp, nearest_for_pomdp_format, save_pomdp
from pomdp_gym.model import POMDP, Outcome
from pomdp_gym.registration import make_model, register

__all__ = [
    "MODEL_SUFFIXES",
    "POMDP",
    "Outcome",
    "POMDPEnv",
    "load_pomdp",
    "make_model",
    "nearest_for_pomdp_format",
    "register",
    "save_pomdp",
]
