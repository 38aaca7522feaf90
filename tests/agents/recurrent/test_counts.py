"""The memory of counts, and the head that all actions share."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv

from agents import MlpLstmPolicy, PredictiveA2C, PredictivePPO, PredictiveQ, evaluate
from agents.memory import LSTM
from agents.memory.base import Memory
from agents.recurrent.actor import Actor
from tests.agents.toy_envs import Noise, in_torch, rollouts, weights

SMALL = {
    "hidden_size": 8,
    "n_steps": 24,
    "replay_batch_size": 60,
    "replay_batches": 1,
    "counts": True,
    "seed": 0,
}
TEN = spaces.Discrete(10)
SPACES = {
    "symbol": spaces.Discrete(3),
    "board": spaces.MultiDiscrete([3] * 10),
    "reals": spaces.Box(-1, 1, (2,)),
    "mixed": spaces.Dict(gauge=spaces.Box(-1, 1, (1,)), lamps=spaces.MultiDiscrete([2, 3])),
    "picture": spaces.Box(0, 255, (3, 8, 8), np.uint8),
}


def agent_on(space, kind=PredictiveQ, policy="MlpLstmPolicy"):
    return kind(policy, Noise(space, TEN), **SMALL)


def counts_after(space, observations, actions):
    """Each action's columns of the last i-state."""
    agent = agent_on(space)
    common, n_actions, size = agent.policy.spec.action_columns
    return agent.trace(observations, actions).i_states[-1, common:].reshape(n_actions, size)


def test_each_action_counts_the_symbols_that_followed_it():
    expected = np.zeros((10, 3))
    expected[4], expected[7] = [0, 1, 2], [1, 0, 0]
    found = counts_after(SPACES["symbol"], [1, 2, 2, 0, 1], [4, 4, 7, 4])
    np.testing.assert_allclose(np.sinh(found), expected, atol=1e-5)


def test_on_a_board_an_action_counts_only_what_it_turned_up_and_shows_its_own_part():
    boards = np.zeros((3, 10), int)
    boards[1:, 4], boards[2, 7] = 1, 2
    found = counts_after(SPACES["board"], list(boards), [4, 7])
    np.testing.assert_allclose(np.sinh(found[[4, 7, 0], :3]), [[0, 1, 0], [0, 0, 1], [0, 0, 0]], atol=1e-5)
    assert found[:, 3:].argmax(1).tolist() == boards[2].tolist()


@pytest.mark.parametrize("name", SPACES)
def test_the_compiled_counts_equal_the_plain_ones_in_acting_and_in_learning(name):
    (fast,), (plain,) = (
        rollouts(agent_on(SPACES[name]), 30, epsilon=0.5, **how) for how in ({}, {"make_actor": Actor})
    )
    np.testing.assert_allclose(fast.i_states, plain.i_states, atol=1e-5)

    policy, sequences = agent_on(SPACES[name]).policy, fast.sequences
    memory, (inputs, start) = policy.dynamics, policy.opening(sequences)
    padded = Memory.unroll_ragged(memory, inputs, sequences.lengths + 1, start)
    torch.testing.assert_close(policy.batch(sequences).outputs, padded, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("space", "actions"), [(2, spaces.Discrete(9)), (200, TEN), (2, spaces.Box(-1, 1, (12,)))]
)
def test_counts_step_aside_for_few_actions_a_wide_observation_or_continuous_actions(space, actions):
    agent = PredictivePPO("MlpLstmPolicy", Noise(spaces.Discrete(space), actions), counts=True)
    assert type(agent.policy.dynamics) is LSTM


def test_scoring_only_two_actions_trains_as_scoring_all_does():
    kinds = MlpLstmPolicy, in_torch(MlpLstmPolicy)
    fast, plain = (agent_on(SPACES["symbol"], policy=each).learn(60).policy for each in kinds)
    np.testing.assert_allclose(weights(fast), weights(plain), atol=2e-4)


class NoRepeats(gym.Env):
    """An action pays 1 the first time, and -1 afterward. Nothing is seen."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(24)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.taken = []
        return 0, {}

    def step(self, action):
        reward = -1.0 if action in self.taken else 1.0
        self.taken.append(int(action))
        return 0, reward, len(self.taken) == 24, False, {}


@pytest.mark.parametrize("kind", [PredictiveQ, PredictivePPO])
def test_a_rule_about_each_of_many_actions_is_learned_at_once(kind):
    """Random play earns 6.7 of the 24."""
    envs = DummyVecEnv([NoRepeats] * 8)
    agent = kind("MlpLstmPolicy", envs, seed=0, counts=True, targets=None, hidden_size=8).learn(12_000)
    assert evaluate(agent, NoRepeats(), episodes=2, deterministic=True).mean == 24


@pytest.mark.parametrize("kind", [PredictiveQ, PredictiveA2C])
def test_an_agent_with_counts_goes_on_exactly_from_a_checkpoint_and_acts_alike_once_saved(kind, tmp_path):
    def build():
        return kind("MlpLstmPolicy", NoRepeats(), **SMALL)

    agent, resumed = build().learn(48), build()
    resumed.env.reset()
    resumed.load_state_dict(copy.deepcopy(agent.state_dict()))
    for each in (agent, resumed):
        each.learn(48, reset_num_timesteps=False)
    np.testing.assert_array_equal(weights(resumed.policy), weights(agent.policy))

    agent.save(tmp_path / "agent.zip")
    traces = [each.trace([0, 0], [3]) for each in (agent, kind.load(tmp_path / "agent.zip"))]
    np.testing.assert_array_equal(*(each.action_probabilities for each in traces))
