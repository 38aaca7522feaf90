"""The public way to make one env as the agents see it."""

from agents.core.envs import make_env

__all__ = ["make_env"]
