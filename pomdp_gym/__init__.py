"""Exact POMDP models as Gymnasium environments. Importing the package registers its ids."""

from pomdp_gym.env import POMDPEnv
from pomdp_gym.formats import MODEL_SUFFIXES, load_pomdp, nearest_for_pomdp_format, save_pomdp
from pomdp_gym.generative import BatchedPOMDP, GenerativePOMDP, KnownReturns, Lookahead
from pomdp_gym.model import POMDP, IllegalAction, Outcome
from pomdp_gym.registration import make_model, register
from pomdp_gym.toy_text import from_toy_text
from pomdp_gym.trackers import Tracker

__all__ = [
    "MODEL_SUFFIXES",
    "POMDP",
    "BatchedPOMDP",
    "GenerativePOMDP",
    "IllegalAction",
    "KnownReturns",
    "Lookahead",
    "Outcome",
    "POMDPEnv",
    "Tracker",
    "from_toy_text",
    "load_pomdp",
    "make_model",
    "nearest_for_pomdp_format",
    "register",
    "save_pomdp",
]
