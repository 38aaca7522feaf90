"""The public way to make one env as the agents see it."""

from agents.core.envs import Unmasked, make_env

__all__ = ["Unmasked", "make_env"]
