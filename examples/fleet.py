"""A fleet of parts that wear unseen, and the rule by which its one crew works today.

PYTHONPATH=examples pomdp-gym solve fleet:Fleet --seconds 300 --against fleet:Threshold --policy policy.py
"""

import gymnasium as gym
import numpy as np

from pomdp_gym import BatchedPOMDP

MEAN_WEAR = np.array([0.02, 0.025, 0.03, 0.035, 0.04, 0.05])  # in a step; a part breaks past 1
PARTS = np.arange(len(MEAN_WEAR))
WAIT, INSPECT, REPLACE = 0, 1, 1 + len(PARTS)  # add the part's number to the last two


class Fleet(BatchedPOMDP):
    """A state is each part's wear. An observation flags the parts that broke, and ends with any reading."""

    n_actions, discount = REPLACE + len(PARTS), 0.98
    observation_space = gym.spaces.Box(-1, 2, (len(PARTS) + 1,))

    def sample_starts(self, n, rng):
        return rng.uniform(0, 0.6, (n, len(PARTS))), np.zeros((n, len(PARTS) + 1))

    def sample_steps(self, wear, actions, rng):
        inspected, replaced = actions[:, None] == INSPECT + PARTS, actions[:, None] == REPLACE + PARTS
        wear = np.where(replaced, 0, wear) + rng.gamma(0.4, MEAN_WEAR / 0.4, wear.shape)
        broken = wear > 1
        wear[broken] = 0
        readings = (inspected * (wear + rng.normal(0, 0.08, (len(wear), 1)))).sum(axis=1)
        costs = (0.15 * inspected + 1.5 * replaced + 10 * broken).sum(axis=1)
        return wear, np.column_stack([broken, readings]), -costs, np.zeros(len(wear), bool)


class Threshold:
    """Estimate wear as the last reading plus the mean wear since, and see to the worst part."""

    replace_above, inspect_above, rest = 0.7, 0.4, 4

    def start(self, observation):
        self.wear, self.unseen = np.full(len(PARTS), 0.3), np.full(len(PARTS), self.rest)
        return self.choose()

    def step(self, action, observation, reward):
        inspected, replaced = action == INSPECT + PARTS, action == REPLACE + PARTS
        broken = observation[:-1] > 0
        self.wear = np.where(replaced, 0, self.wear) + MEAN_WEAR
        self.wear[inspected] = observation[-1]
        self.wear[broken] = 0
        self.unseen = np.where(inspected | replaced | broken, 0, self.unseen + 1)
        return self.choose()

    def choose(self):
        if self.wear.max() > self.replace_above:
            return REPLACE + self.wear.argmax()
        due = np.where(self.unseen >= self.rest, self.wear, 0)
        return INSPECT + due.argmax() if due.max() > self.inspect_above else WAIT
