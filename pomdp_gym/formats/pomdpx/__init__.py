"""POMDPX, the XML format for factored models: text → elements → variables and factors → one flat POMDP."""

from pomdp_gym.formats.pomdpx.reader import read_pomdpx

__all__ = ["read_pomdpx"]
