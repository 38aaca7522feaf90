"""Small envs for the deep agents' tests."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback

from agents.recurrent.actor import make_actor
from agents.recurrent.collector import collect, starting_cursor
from agents.recurrent.rollout import Overrides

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


class Recall(gym.Env):
    """Shows one of two cues, then blanks. The last step pays 1 for the matching answer, and else 0."""

    def __init__(self, observation_space, action_space, cues, blank, answer, length=3):
        self.observation_space, self.action_space = observation_space, action_space
        self.cues, self.blank, self.answer, self.length = cues, blank, answer, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.cues[self.cue], {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.time += 1
        over = self.time == self.length
        return self.blank, float(over and self.answer(action) == self.cue), over, False, {}


def rollouts(agent, n_steps, count=1, epsilon=0.0, make_actor=make_actor):
    """Consecutive rollouts of an agent that does not learn, with every state kept."""
    cursor = starting_cursor(agent.policy, agent.env, agent.env.reset())
    rng, shape, found = np.random.default_rng(0), (n_steps, agent.n_envs), []
    for _ in range(count):
        overrides = Overrides(rng.random(shape) < epsilon, agent.policy.actions.random(rng, shape))
        actor, keep = make_actor(agent.policy), np.ones(shape, bool)
        rollout, cursor = collect(actor, agent.env, cursor, overrides, keep, rng, lambda _: True)
        found.append(rollout)
    return found


class Calls(BaseCallback):
    """A callback made of functions, each of which is given the callback."""

    def __init__(self, step=None, start=None, end=None):
        super().__init__()
        self.functions = [function or (lambda _: None) for function in (step, start, end)]

    def _on_step(self):
        return self.functions[0](self) is not False

    def _on_rollout_start(self):
        self.functions[1](self)

    def _on_rollout_end(self):
        self.functions[2](self)


def in_torch(base):
    """A subclass of a policy that changes nothing, but whose override rules the fast paths out."""

    class InTorch(base):
        def inputs(self, *step):
            return super().inputs(*step)

    return InTorch


def weights(module):
    return np.concatenate([parameter.numpy(force=True).ravel() for parameter in module.parameters()])
