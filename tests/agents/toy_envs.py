"""Small envs for the deep agents' tests."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from agents.recurrent.collector import collect, starting_position

TINY = {"hidden_size": 8, "n_envs": 2, "n_steps": 20, "replay_batch_size": 60, "reference_megabytes": 1}


class Noise(gym.Env):
    """Random observations of any space, in episodes of uneven length."""

    def __init__(self, observation_space, action_space=None, ending=0.1):
        self.observation_space, self.ending = observation_space, ending
        self.action_space = action_space or spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        ended = bool(self.np_random.random() < self.ending)
        return self.observation_space.sample(), self.np_random.normal(), ended, False, {}


class Counter(gym.Env):
    """Shows the time and pays 1 + the time. After `length` steps it ends, or is cut off."""

    action_space = spaces.Discrete(2)

    def __init__(self, length=3, terminates=False):
        self.length, self.terminates = length, terminates
        self.observation_space = spaces.Discrete(length + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        over = self.time == self.length
        return self.time, float(self.time), over and self.terminates, over and not self.terminates, {}


def rollouts(agent, n_steps, count=1, epsilon=0.0):
    """Consecutive rollouts of an agent that does not learn."""
    position = starting_position(agent.policy, agent.env.reset(), agent.n_envs)
    rng, shape, found = np.random.default_rng(0), (n_steps, agent.n_envs), []
    for _ in range(count):
        forced = np.where(rng.random(shape) < epsilon, rng.integers(agent.policy.actions.n, size=shape), -1)
        rollout, position = collect(agent.policy, agent.env, position, forced, rng, lambda _: True)
        found.append(rollout)
    return found


def weights(module):
    return np.concatenate([parameter.detach().numpy().ravel() for parameter in module.parameters()])
