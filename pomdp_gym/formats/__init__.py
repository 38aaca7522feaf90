"""Cassandra's .pomdp format: text → tokens → tables of assignments → POMDP, and back."""

from pomdp_gym.formats.reader import load_pomdp
from pomdp_gym.formats.tokens import FormatError
from pomdp_gym.formats.writer import save_pomdp

__all__ = ["FormatError", "load_pomdp", "save_pomdp"]
