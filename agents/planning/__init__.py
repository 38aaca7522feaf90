"""Bounds on the best return of a known model, a policy near them, and a scale for other agents' returns."""

from agents.planning.plan import Plan
from agents.planning.reference import ReferenceReturns, random_return, reference_returns
from agents.planning.search import solve

__all__ = ["Plan", "ReferenceReturns", "random_return", "reference_returns", "solve"]
