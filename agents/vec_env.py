"""The public way to make a Stable-Baselines3 `VecEnv`. Importing it loads torch."""

from agents.core.vec_env import POMDPVecEnv, make_vec_env

__all__ = ["POMDPVecEnv", "make_vec_env"]
