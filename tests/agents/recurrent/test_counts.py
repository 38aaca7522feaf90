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
from agents.recurrent.term_weights import TermWeights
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


@pytest.mark.parametrize(("symbols", "n_steps"), [(3, 800), (500, 400)])
def test_rollouts_are_longer_only_where_the_counts_do_not_step_aside(symbols, n_steps):
    assert PredictiveQ("MlpLstmPolicy", Noise(spaces.Discrete(symbols), TEN)).n_steps == n_steps


@pytest.mark.parametrize("kind", [PredictiveQ, PredictivePPO])
def test_a_rule_about_each_of_many_actions_is_learned_at_once(kind):
    """Random play earns 6.7 of the 24."""
    envs = DummyVecEnv([NoRepeats] * 8)
    agent = kind("MlpLstmPolicy", envs, seed=0, counts=True, targets=None, hidden_size=8, n_steps=50)
    agent.learn(12_000)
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


def test_with_counts_the_values_end_at_the_time_limit():
    given = SMALL | {"targets": None, "replay_batches": 6, "novelty_coef": 0}
    costly = gym.wrappers.TransformReward(Noise(spaces.Discrete(1), TEN, ending=0), lambda _: -1.0)
    agent = PredictiveQ("MlpLstmPolicy", gym.wrappers.TimeLimit(costly, 3), gamma=1, **given).learn(3000)
    np.testing.assert_allclose(agent.trace([0, 0, 0], [0, 1]).values, [-3, -2, -1], atol=0.2)


def test_the_term_weights_are_the_slopes_of_the_errors_whatever_their_bias():
    """A reward is worth 0.5, one symbol is worth 2 more than the other, and the correction is noise."""
    rng, weights = np.random.default_rng(0), TermWeights(n_symbols=3).eval()
    for _ in range(50):
        reward, correction, noise = rng.normal(size=(3, 400))
        hit = (rng.random(400) < 0.3) - 0.3
        surprises = np.array([reward, hit, -hit, np.full(400, -1e-3), correction])
        weights.update(*(torch.tensor(x).float() for x in (surprises, 7 + 0.5 * reward + 2 * hit + noise)))
    np.testing.assert_allclose(weights(torch.eye(5)), [0.5, 1, -1, 0, 0], atol=0.1)


class Hits(gym.Env):
    """The first two actions hit, and the observation shows it. Only the end pays, for each hit."""

    observation_space, action_space = spaces.Discrete(2), TEN

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hits = []
        return 0, {}

    def step(self, action):
        self.hits.append(int(self.np_random.random() < (0.8 if action < 2 else 0.2)))
        is_over = len(self.hits) == 10
        return self.hits[-1], float(is_over * sum(self.hits)), is_over, False, {}


def test_the_forecast_of_a_symbol_guides_the_policy_when_the_reward_comes_late():
    given = {"targets": None, "counts": True, "hidden_size": 8, "n_steps": 20, "replay_batch_size": 160}
    agent = PredictiveQ("MlpLstmPolicy", DummyVecEnv([Hits] * 8), seed=0, **given).learn(6000)
    agent.policy.action_net.correction.weight.data.zero_()
    agent.policy.action_net.term_weights.weights[0] = 0
    assert evaluate(agent, Hits(), episodes=20).mean > 7  # the best is 8, and random play earns 3.2
