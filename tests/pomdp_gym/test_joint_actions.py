"""Simulators whose action has several parts, or whose actions are many."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from gymnasium.utils.env_checker import check_env

from agents import evaluate
from agents.core.vec_env import POMDPVecEnv
from agents.planning import OnlinePlanner
from agents.planning.baselines import sampled_baselines
from pomdp_gym import BatchedPOMDP, GenerativePOMDP, POMDPEnv
from pomdp_gym.vector import POMDPVectorEnv
from pomdp_gym.wrappers import WindowObservation


class Dials(BatchedPOMDP):
    """Each of two dials pays its setting, but the first may not go to 2."""

    action_space, observation_space, discount = MultiDiscrete([3, 4]), Discrete(1), 1.0

    def sample_starts(self, n, rng):
        return np.zeros(n, int), np.zeros(n, int)

    def sample_steps(self, states, actions, rng):
        return states + 1, 0 * states, actions.sum(axis=1), states == 1

    def action_masks(self, states):
        return np.tile(np.arange(7) != 2, (len(states), 1))


class PlainDials(Dials):
    def sample_step(self, state, action, rng):
        first, second = action
        return state + 1, 0, first + second, state == 1


@pytest.mark.parametrize("model", [Dials(), PlainDials()])
def test_an_action_of_several_parts_reaches_the_simulator(model):
    env = POMDPEnv(model)
    check_env(env, skip_render_check=True)
    assert (env.action_space, model.n_actions) == (MultiDiscrete([3, 4]), 12)
    (window := WindowObservation(env, 1)).reset()
    assert [np.asarray(each).tolist() for each in window.step([1, 2])[:2]] == [[1, 2, 0], 3]
    for wrong in (5, [3, 0], [0.5, 0]):
        with pytest.raises(ValueError, match="one in MultiDiscrete"):
            env.step(wrong)
    assert evaluate(OnlinePlanner(model, 30, particles=5), env, 2).mean == 8
    assert sampled_baselines(model, None, 1, 0)[1].mean == 8


def test_batches_take_actions_of_several_parts():
    for envs in (POMDPVectorEnv(Dials(), 2), POMDPVecEnv(Dials(), 2)):
        envs.reset()
        assert envs.action_masks().shape == (2, 7)
        for _ in range(4):  # through a reset
            rewards = envs.step(np.array([[1, 2], [0, 1]]))[1]
        assert rewards.tolist() == [3, 1]
        with pytest.raises(ValueError, match="in MultiDiscrete"):
            envs.step(np.array([[3, 0], [0, 0]]))


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"action_space": Box(0, 1), "n_actions": 2}, "should be a Discrete or a flat MultiDiscrete"),
        ({"action_space": Discrete(2, start=1)}, "counts from 0"),
        ({"action_space": Discrete(3), "n_actions": 2}, "keep one"),
        ({"action_space": MultiDiscrete([2] * 13)}, "the limit is 4,096"),
    ],
)
def test_an_action_space_is_never_ignored(declared, message):
    with pytest.raises(ValueError, match=message):
        POMDPEnv(type("Wrong", (Dials,), declared)())


def test_the_blind_baseline_tries_every_action():
    class Many(GenerativePOMDP):
        n_actions, observation_space = 200, Discrete(1)

        def sample_start(self, rng):
            return 0, 0

        def sample_step(self, state, action, rng):
            return 0, 0, rng.normal(action == 150, 0.5), True

    assert sampled_baselines(Many(), 5, 1, 0)[1].mean == pytest.approx(1, abs=0.1)


class Halves(BatchedPOMDP):
    n_actions, observation_space = 1, gym.spaces.Discrete(2)

    def __init__(self, shown):
        self.shown = shown

    def sample_starts(self, n, rng):
        return np.full(n, 0.5), np.full(n, self.shown)

    def sample_steps(self, states, actions, rng):
        return np.zeros(len(states), int), actions, states, np.ones(len(states), bool)


def test_a_batch_rounds_no_state_and_no_observation():
    (envs := POMDPVecEnv(Halves(0), 1)).reset()
    assert [envs.step(np.array([0]))[1][0] for _ in range(2)] == [0.5, 0.5]
    with pytest.raises(ValueError, match="gave the observations"):
        POMDPVecEnv(Halves(0.7), 1)
