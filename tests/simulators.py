"""Models without a table, as a user would write them."""

import gymnasium as gym
import numpy as np

from pomdp_gym import BatchedPOMDP, GenerativePOMDP, KnownReturns, Tracker


class Walk(GenerativePOMDP):
    """Walk right from 0 to 3, seeing a noisy position. Nobody may walk left from 0."""

    n_actions, observation_space, discount = 2, gym.spaces.Box(-20, 20, (1,)), 0.5

    def sample_start(self, rng):
        return {"at": 0}, [0.0]

    def sample_step(self, state, action, rng):
        at = max(state["at"] + 2 * action - 1, 0)
        return {"at": at}, [rng.normal(at)], float(at == 3), at == 3

    def action_mask(self, state):
        return [state["at"] > 0, True]


class RunningParity(Tracker):
    size = 2

    def start(self, observations):
        return np.array(observations)

    def update(self, state, actions, observations, rewards=None):
        return state ^ observations

    def features(self, state):
        return np.eye(2, dtype=np.float32)[state]


class Parity(BatchedPOMDP):
    """Say whether the number of ones so far is odd. A state is that parity and the time."""

    n_actions, observation_space, discount = 2, gym.spaces.Discrete(2), 1.0
    tracker = RunningParity()

    def __init__(self, length=6):
        self.length = length

    def sample_starts(self, n, rng):
        bits = rng.integers(2, size=n)
        return np.column_stack([bits, 0 * bits]), bits

    def sample_steps(self, states, actions, rng):
        (parity, time), bits = states.T, rng.integers(2, size=len(states))
        return np.column_stack([parity ^ bits, time + 1]), bits, actions == parity, time + 1 >= self.length

    def known_returns(self, horizon, discount):
        best = sum(discount**step for step in range(min(horizon or self.length, self.length)))
        return KnownReturns(best / 2, (best + 1) / 2, best)


class ToldParity(Parity):
    """Its mask gives the answer away."""

    def action_masks(self, states):
        return np.eye(2, dtype=bool)[states[:, 0]]


class Workshop(GenerativePOMDP):
    """Parts of every kind: in the state, the observation and the action. A resting crew cannot do job 2."""

    action_space, discount = gym.spaces.MultiDiscrete([2, 3]), 0.7
    observation_space = gym.spaces.Dict(gauge=gym.spaces.Box(-99, 99, (1,)), rests=gym.spaces.Discrete(2))

    def sample_start(self, rng):
        return self.seen(rng.normal(), False, rng)

    def sample_step(self, state, action, rng):
        (heat, _), (fan, job) = state["room"], action
        reward = job * heat - fan * heat
        return *self.seen(rng.normal(heat / 2), job == 2, rng), reward, rng.random() < 0.2

    def seen(self, heat, rests, rng):
        return {"room": (heat, 3), "rests": rests}, {"gauge": [rng.normal(heat, 0.1)], "rests": int(rests)}

    def action_mask(self, state):
        return [True, True, True, True, not state["rests"]]
