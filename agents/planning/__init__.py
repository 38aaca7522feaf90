"""Bounds on the best return of a known model, policies near them, and a scale for other agents' returns."""

from agents.planning.belief import ExactBelief
from agents.planning.controller import FiniteStateController
from agents.planning.graph import policy_graph
from agents.planning.online import OnlinePlanner
from agents.planning.particles import BeliefWarning, ParticleBelief
from agents.planning.plan import Plan
from agents.planning.policy_files import load_policy, save_policy
from agents.planning.reference import ReferenceReturns, reference_returns
from agents.planning.returns import blind_return, random_return
from agents.planning.search import solve

__all__ = [
    "BeliefWarning",
    "ExactBelief",
    "FiniteStateController",
    "OnlinePlanner",
    "ParticleBelief",
    "Plan",
    "ReferenceReturns",
    "blind_return",
    "load_policy",
    "policy_graph",
    "random_return",
    "reference_returns",
    "save_policy",
    "solve",
]
