import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from agents import Tracker, TrackerAgent


class Earnings(Tracker):
    size = 1

    def start(self, observations):
        return np.zeros(len(observations["gauge"]))

    def update(self, state, actions, observations, rewards=None):
        return state + rewards

    def features(self, state):
        return state[:, None]


class Fixed(TrackerAgent):
    tracker, observation_space = Earnings(), spaces.Dict(gauge=spaces.Box(0, 1, (2,)))

    def __init__(self, action_space, liking, temperature=0.0):
        self.action_space, self.liking, self.temperature = action_space, liking, temperature

    def preferences(self, beliefs, times, allowed):
        return np.tile(self.liking, (len(times), 1))


def seen(*batch):
    return {"gauge": np.zeros((*batch, 2))}


def test_it_takes_the_best_allowed_action_in_the_envs_numbers():
    agent = Fixed(spaces.Discrete(3, start=5), [1.0, 3.0, 2.0])
    assert agent.predict(seen())[0] == 6
    assert agent.predict(seen(2), action_masks=[[1, 0, 1], [1, 0, 0]])[0].tolist() == [7, 5]
    for masks, message in [([0, 0, 0], "no action"), ([1, 1], "shape")]:
        with pytest.raises(ValueError, match=message):
            agent.predict(seen(), action_masks=masks)


def test_each_part_of_an_action_has_its_own_mask():
    agent = Fixed(gym.spaces.MultiDiscrete([2, 3]), np.arange(6.0))
    assert agent.predict(seen())[0].tolist() == [1, 2]
    assert agent.predict(seen(), action_masks=[1, 0, 1, 1, 0])[0].tolist() == [0, 1]


def test_rewards_and_times_restart_with_each_episode():
    agent = Fixed(spaces.Discrete(1), [0.0])
    _, state = agent.predict(seen(2))
    for starts in ([False, False], [True, False], [False, False]):
        _, state = agent.predict(seen(2), agent.with_reward(state, [1, 10]), starts)
    assert (state.beliefs.tolist(), state.times.tolist()) == ([1, 30], [1, 3])


def test_a_temperature_samples_the_softmax_over_the_allowed_actions():
    agent = Fixed(spaces.Discrete(3), 2 * np.log([1, 3, 50]), temperature=2)
    np.random.seed(0)  # noqa: NPY002
    actions, _ = agent.predict(seen(4000), action_masks=np.tile([1, 1, 0], (4000, 1)))
    assert np.bincount(actions) / 4000 == pytest.approx([0.25, 0.75], abs=0.025)
    assert agent.predict(seen(), deterministic=True)[0] == 2
