"""An entry for the table of algorithms: a blind agent that repeats the action with the best mean reward.

A package offers it as `--algo best-action` with these lines in its pyproject.toml:

    [project.entry-points."pomdp_gym.algorithms"]
    best-action = "own_algorithm:BestAction"
"""

from dataclasses import dataclass

import numpy as np

from agents.experiments import Algorithm


class Bandit:
    def __init__(self, env, step_size, seed):
        self.env, self.step_size, self.num_timesteps = env, step_size, 0
        self.values, self.rng = np.zeros(env.action_space.n), np.random.default_rng(seed)
        env.reset(seed=int(self.rng.integers(2**32)))

    def learn(self, steps):
        for action in self.rng.integers(len(self.values), size=steps):
            _, reward, terminated, truncated, _ = self.env.step(action)
            self.values[action] += self.step_size * (reward - self.values[action])
            if terminated or truncated:
                self.env.reset()
        self.num_timesteps += steps

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return np.full(len(episode_start), self.values.argmax()), None


@dataclass(frozen=True)
class BanditSettings:
    """A blind agent."""

    forgetting: float = 0.01
    """The weight of the latest reward in an action's mean."""


class BestAction(Algorithm):
    settings_class = BanditSettings

    def build(self):
        return Bandit(self.env.make(), self.settings.forgetting, self.seed)

    def save(self, folder):
        np.save(folder / "values.npy", self.agent.values)

    def load(self, folder):
        self.agent.values = np.load(folder / "values.npy")
