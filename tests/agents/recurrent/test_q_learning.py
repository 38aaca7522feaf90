import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.vec_env import DummyVecEnv

from agents import PredictiveA2C, PredictivePPO, PredictiveQ
from agents.recurrent.encoding import Encoder
from agents.recurrent.novelty import Novelty
from agents.recurrent.rollout import Overrides
from agents.recurrent.sequences import Sequences, joined
from pomdp_gym import POMDP, Outcome, POMDPEnv
from tests.agents.toy_envs import TINY, Counter, Noise, weights

SMALL = {"hidden_size": 16, "n_envs": 4, "n_steps": 20, "replay_batch_size": 60, "targets": None, "seed": 0}
SMALL["novelty_coef"] = 0  # the values would hold the bonus too


class AtRandom(PredictiveQ):
    def override_actions(self, shape):
        return Overrides(np.ones(shape, bool), self.policy.actions.random(self._rng, shape))


def test_the_values_of_an_episode_that_ends_are_its_discounted_sums():
    agent = PredictiveQ("MlpLstmPolicy", Counter(terminates=True), gamma=0.5, **SMALL).learn(3000)
    expected = [1 + 2 / 2 + 3 / 4, 2 + 3 / 2, 3]
    np.testing.assert_allclose(agent.trace([0, 1, 2], [0, 1]).action_values.T, [expected] * 2, atol=0.1)


def test_a_time_limit_is_no_ending():
    """Without the standardizer, whose updates hold the values about 0.2 lower until the steps anneal."""

    class CutAtRandom(gym.Wrapper):
        """Under a fixed limit, no step ever follows the longest history, so nothing teaches its value."""

        def step(self, action):
            *step, _, info = super().step(action)
            return *step, self.np_random.random() < 0.2, info

    forever = POMDP.from_arrays([[[1]]] * 2, [[[1]]] * 2, [[1, 1]], discount=0.8)
    envs = DummyVecEnv([lambda: CutAtRandom(POMDPEnv(forever))] * 4)
    agent = PredictiveQ("MlpLstmPolicy", envs, standardize_i_states=False, **SMALL).learn(2400)
    values = [agent.learn(1, reset_num_timesteps=False).trace([1], []).values[0] for _ in range(30)]
    # If those cuts were endings, it would be 2.8.
    assert np.mean(values) == pytest.approx(1 / (1 - 0.8), abs=0.2)


def test_random_play_teaches_the_values_of_the_best_policy():
    """Only action 1, three times in a row, pays. The random policy would earn 1 / 8."""

    def rules(state, action):
        return [Outcome((state + 1) % 3, 0, 1.0, action * (state == 2), terminal=state == 2 or not action)]

    model = POMDP.from_rules(rules, states=3, actions=2, observations=1, start=[1, 0, 0], discount=1)
    env = POMDPEnv(model)
    trace = AtRandom("MlpLstmPolicy", env, **SMALL).learn(4000).trace([None], [])
    np.testing.assert_allclose(trace.action_values, [[0, 1]], atol=0.1)
    assert trace.action_probabilities.tolist() == [[0, 1]]


def test_within_an_update_the_targets_come_from_the_network_before_it():
    """So each update is one step of value iteration, however many gradient steps it takes."""
    forever = POMDP.from_arrays([[[1]]] * 2, [[[1]]] * 2, [[1, 1]], discount=0.5)
    given = SMALL | {"gae_lambda": 0, "replay_batches": 80, "scale_rewards": False}
    agent = PredictiveQ("MlpLstmPolicy", TimeLimit(POMDPEnv(forever), 5), **given)
    values = [agent.learn(1, reset_num_timesteps=False).trace([None], []).values[0] for _ in range(3)]
    assert values == pytest.approx([1, 1.5, 1.75], abs=0.1)


def test_an_update_moves_the_gap_between_two_actions_only_part_of_the_way():
    """The gap is 1. Advantage learning with α = 0.6 leaves that share of its error after each update."""
    bandit = POMDP.from_arrays([[[1]]] * 2, [[[1]]] * 2, [[0, 1]], discount=0)
    given = SMALL | {"replay_batches": 80, "scale_rewards": False}
    agent = PredictiveQ("MlpLstmPolicy", TimeLimit(POMDPEnv(bandit), 1), **given)
    updates = (agent.learn(1, reset_num_timesteps=False) for _ in range(4))
    gaps = [np.diff(each.trace([None], []).action_values).item() for each in updates]
    assert gaps == pytest.approx([1 - 0.6**n for n in range(1, 5)], abs=0.05)


def averaging_agent(rate):
    """What it learns from does not depend on the weights that it acts by."""
    kind = type("Averaging", (AtRandom,), {"averaging_rate": rate})
    return kind("MlpLstmPolicy", Counter(), **SMALL, scale_rewards=False, standardize_i_states=False)


def test_the_policy_is_a_running_average_of_the_weights_that_would_be_trained_without_one():
    plain, averaged = averaging_agent(1.0), averaging_agent(0.5)
    trained = [weights(plain.policy)]
    for _ in range(3):
        for agent in (plain, averaged):
            agent.learn(1, reset_num_timesteps=False)
        trained.append(weights(plain.policy))
    expected = np.average(trained, axis=0, weights=[1, 1, 2, 4])
    assert abs(expected - trained[-1]).max() > 0.01
    np.testing.assert_allclose(weights(averaged.policy), expected, atol=1e-4)


def test_weights_that_are_frozen_or_given_stay_as_they_are_under_averaging():
    agent = averaging_agent(0.5).learn(200)
    memory = weights(agent.policy.dynamics.requires_grad_(False))
    np.testing.assert_array_equal(weights(agent.learn(200).policy.dynamics), memory)

    other = averaging_agent(1.0)
    agent.set_parameters(other.get_parameters())
    agent.learning_rate = 1e-9
    np.testing.assert_allclose(weights(agent.learn(1).policy), weights(other.policy), atol=1e-6)


def test_a_checkpoint_goes_on_exactly_and_a_saved_agent_acts_alike(tmp_path):
    def build():
        given = {"cell": "mingru", "auxiliaries": ["lambda-discrepancy"], "replay_batches": 2}
        given["halving_updates"] = 1  # so that the weights are averaged
        return PredictiveQ("MlpLstmPolicy", Counter(), seed=0, **given, **TINY | {"n_steps": 6})

    agent, resumed = build().learn(18), build()
    resumed.env.reset()
    resumed.load_state_dict(copy.deepcopy(agent.state_dict()))
    for each in (agent, resumed):
        each.learn(18, reset_num_timesteps=False)
    np.testing.assert_array_equal(weights(resumed.policy), weights(agent.policy))

    agent.save(tmp_path / "agent.zip")
    loaded = PredictiveQ.load(tmp_path / "agent.zip", Counter())
    np.testing.assert_array_equal(*(each.trace([0, 1], [1]).action_values for each in (agent, loaded)))
    assert loaded.learn(12, reset_num_timesteps=False).num_timesteps == 48
    with pytest.raises(ValueError, match="does not hold an agent that PredictiveA2C can load"):
        PredictiveA2C.load(tmp_path / "agent.zip")


def test_continuous_actions_are_refused():
    with pytest.raises(ValueError, match="Q-learning needs a Discrete or MultiDiscrete space"):
        PredictiveQ("MlpLstmPolicy", Noise(spaces.Discrete(2), spaces.Box(-1, 1)))


@pytest.mark.parametrize("algorithm", [PredictiveA2C, PredictiveQ])
def test_a_new_reward_unit_or_gain_changes_no_prediction(algorithm):
    agent = algorithm("MlpLstmPolicy", Counter(), seed=0, **TINY).learn(100)
    before = agent.trace([0, 1], [1])
    agent.policy.notice_reward(1000.0)
    agent.policy.notice_returns(50.0)
    after = agent.trace([0, 1], [1])
    assert agent.policy.reward_unit == 1000
    assert agent.policy.value_gain > 2
    for name in ("values", "rewards", "action_probabilities", "ending_probabilities"):
        np.testing.assert_allclose(getattr(after, name), getattr(before, name), rtol=1e-4)


def test_a_symbol_pays_once_in_a_history_and_less_the_more_histories_have_shown_it():
    def history(*symbols):
        rows, no = np.zeros(len(symbols)), np.zeros(1, bool)
        codes, lengths = np.array(symbols, np.float32)[:, None], np.array([len(symbols) - 1])
        return Sequences(codes, *[rows] * 5, lengths, ~no, no, no, np.zeros((0, 1)))

    novelty = Novelty(Encoder(spaces.Discrete(4)), np.ones(4))
    novelty.notice(joined([history(0, 1, 1, 1)] * 3))
    bonuses = novelty.bonuses(joined([history(0, 1, 0, 2, 1), history(3, 1)]))
    assert bonuses.tolist() == [1 / 2, 0, 1, 0, 1 / 2]
    novelty.notice(joined([history(0, 1)] * 1000))
    assert novelty.bonuses(history(0, 1, 2)).tolist() == [0, 1]


def test_an_episode_is_counted_once_however_many_rollouts_it_spans():
    envs = DummyVecEnv([lambda: TimeLimit(Noise(spaces.Discrete(1), ending=0), 4)] * 2)
    agent = PredictiveQ("MlpLstmPolicy", envs, **SMALL | {"n_envs": 2, "n_steps": 1}).learn(24)
    assert agent.symbol_counts.tolist() == [1 + 24 // 4]


@pytest.mark.parametrize(("algorithm", "off"), [(PredictiveQ, 0), (PredictivePPO, 1e-12)])
def test_novelty_leads_through_a_lock_that_pays_nothing_and_a_saved_agent_remembers_it(
    algorithm, off, tmp_path
):
    """One of four actions leads on from each of 8 cells, and the others back to the first."""

    def rules(state, action):
        following = min(state + 1, 7) if action == [1, 3, 0, 2][state % 4] else 0
        return [Outcome(following, following, 1.0, 0)]

    def learned(coef):
        env = TimeLimit(POMDPEnv(lock), 10)
        return algorithm("MlpLstmPolicy", env, **SMALL | {"novelty_coef": coef}).learn(4000)

    lock = POMDP.from_rules(rules, states=8, actions=4, observations=8, start=np.eye(8)[0], discount=0.9)
    agent, plain = learned(2), learned(off)  # at 0, PPO would count nothing
    assert agent.symbol_counts[7] > 10 > plain.symbol_counts[7]
    agent.save(tmp_path / "agent.zip")
    assert algorithm.load(tmp_path / "agent.zip").symbol_counts.tolist() == agent.symbol_counts.tolist()


def test_novelty_is_refused_beside_a_lookahead_that_would_not_see_it():
    with pytest.raises(ValueError, match="set planning_coef=0"):
        PredictiveA2C("MlpLstmPolicy", Counter(), novelty_coef=1)
