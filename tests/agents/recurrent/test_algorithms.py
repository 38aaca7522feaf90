"""What trains what, which envs work, and what is refused."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

from agents import PredictiveA2C, PredictivePPO, RecurrentA2C, evaluate
from agents.recurrent.encoding import Encoder
from tests.agents.toy_envs import TINY, Counter, Noise, weights

SHOPPING = "POMDP/Shopping-v0"
both = pytest.mark.parametrize("algorithm", [PredictiveA2C, PredictivePPO])
BOX = spaces.Box(-5, 5, (3,))


@both
@pytest.mark.parametrize("joint", [False, True])
def test_the_rl_loss_reaches_the_dynamics_only_in_the_joint_form(algorithm, joint):
    agent = algorithm("MlpLstmPolicy", SHOPPING, seed=0, joint=joint, **TINY)
    agent.observation_coef = agent.reward_coef = agent.ending_coef = 0
    dynamics, head = weights(agent.policy.dynamics), weights(agent.policy.action_net)
    agent.learn(400)
    assert (weights(agent.policy.action_net) != head).any()
    assert (weights(agent.policy.dynamics) != dynamics).any() == joint


@both
@pytest.mark.parametrize("targets", ["replay", "reference", None])
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_every_part_is_trained_the_initial_state_included(algorithm, targets, cell):
    agent = algorithm("MlpLstmPolicy", SHOPPING, seed=0, targets=targets, cell=cell, **TINY)
    before = {name: value.clone() for name, value in agent.policy.named_parameters() if value.numel()}
    after = dict(agent.learn(200).policy.named_parameters())
    assert "dynamics.initial" in before
    assert [name for name, value in before.items() if torch.equal(value, after[name])] == []


def test_a_large_predictive_loss_does_not_shrink_the_policys_step():
    def head_after_one_update(coef):
        agent = PredictiveA2C("MlpLstmPolicy", Counter(), seed=0, joint=True, reward_coef=coef, **TINY)
        return weights(agent.learn(20).policy.action_net)

    np.testing.assert_array_equal(head_after_one_update(1.0), head_after_one_update(1e9))


def test_one_epoch_of_ppo_on_a_whole_rollout_is_a2c():
    shared = {"seed": 0, "targets": None, "n_epochs": 1, "batch_size": 40, "learning_rate": 0.01, **TINY}
    ppo, a2c = (
        each("MlpLstmPolicy", SHOPPING, **shared).learn(120) for each in (PredictivePPO, PredictiveA2C)
    )
    assert isinstance(ppo, RecurrentPPO)
    np.testing.assert_allclose(weights(ppo.policy), weights(a2c.policy), atol=1e-4)


def test_the_joint_gradient_is_that_of_the_last_rollout_whatever_ppos_epochs():
    """No episode has ended yet, so the predictor has taken no step and the gradient is still there."""

    def gradient(algorithm, left_over, **given):
        agent = algorithm("MlpLstmPolicy", SHOPPING, seed=0, joint=True, learning_rate=1e-12, **given, **TINY)
        weight = agent.policy.dynamics.rnn.weight_hh_l0
        weight.grad = torch.full_like(weight, left_over)
        agent.learn(40)
        return weight.grad

    expected = gradient(PredictiveA2C, left_over=0)
    assert expected.abs().max() > 1e-4
    np.testing.assert_allclose(gradient(PredictivePPO, 9, n_epochs=3, batch_size=40), expected, atol=1e-7)


def test_ppo_stops_at_its_target_kl():
    def adam_steps(target_kl):
        settings = TINY | {"n_epochs": 6, "target_kl": target_kl}
        optimizer = PredictivePPO("MlpLstmPolicy", SHOPPING, seed=0, **settings).learn(40).policy.optimizer
        return int(next(iter(optimizer.state.values()))["step"])

    assert (adam_steps(None), adam_steps(1e-12)) == (6, 1)


@pytest.mark.parametrize("targets", ["replay", None])
def test_a_minibatch_of_one_step_gives_no_nan(targets):
    agent = PredictivePPO("MlpLstmPolicy", Counter(), targets=targets, n_steps=3, batch_size=2, seed=0).learn(
        9
    )
    assert np.isfinite(weights(agent.policy)).all()


@both
def test_a_seed_fixes_the_result_and_neighbors_share_no_env_stream(algorithm):
    def trained(seed):
        return weights(algorithm("MlpLstmPolicy", SHOPPING, seed=seed, **TINY).learn(200).policy)

    def first_observations(seed):
        return set(algorithm("MlpLstmPolicy", make_vec_env("CartPole-v1", 4), seed=seed).env.reset()[:, 0])

    np.testing.assert_array_equal(trained(0), trained(0))
    assert (trained(0) != trained(1)).any()
    assert not first_observations(0) & first_observations(1)


@both
@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        (spaces.Discrete(4, start=-2), spaces.Discrete(3, start=5)),
        (spaces.MultiDiscrete([3, 4]), spaces.MultiDiscrete([2, 3])),
        (spaces.MultiBinary(3), None),
        (BOX, None),
        (spaces.Tuple([BOX, spaces.Discrete(3)]), None),
        (spaces.Dict({"a": BOX, "b": spaces.MultiDiscrete([2, 5])}), None),
    ],
    ids=str,
)
def test_other_peoples_spaces(algorithm, observations, actions):
    env = Noise(observations, actions)
    agent = algorithm("MlpLstmPolicy", env, seed=0, **TINY).learn(100)
    assert np.isfinite(
        agent.logger.name_to_value.get("train/observation_loss", 0) + weights(agent.policy)
    ).all()
    assert env.action_space.contains(agent.predict(env.reset(seed=0)[0])[0])
    assert len(evaluate(agent, env, episodes=2).returns) == 2


def test_an_id_shows_the_agent_the_envs_own_space():
    agent = PredictiveA2C("MlpLstmPolicy", "Blackjack-v1", targets="reference", seed=0, **TINY).learn(80)
    assert agent.observation_space == gym.make("Blackjack-v1").observation_space
    assert set(evaluate(agent, "Blackjack-v1", 20).returns) <= {-1, 0, 1}


def test_inputs_are_gymnasiums_flattening_with_standardized_reals():
    space = spaces.Tuple([spaces.MultiDiscrete([3, 4], start=[1, -1]), spaces.Box(0, 1, (2,)), BOX], seed=0)
    encoder, samples = Encoder(space), [space.sample() for _ in range(30)]
    codes = np.concatenate([encoder.codes(sample, 1) for sample in samples])
    for part in np.split(codes, [4, 11]):
        encoder.update_moments(part)
    expected = np.array([spaces.flatten(space, sample) for sample in samples])
    expected[:, -3:] = (expected[:, -3:] - expected[:, -3:].mean(0)) / expected[:, -3:].std(0)
    np.testing.assert_allclose(encoder.inputs(codes, np.zeros(30, int), 1)[:, :-2], expected, atol=1e-5)


def test_subprocess_and_normalized_envs_with_episodes_longer_than_a_rollout():
    env = make_vec_env("CartPole-v1", 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    agent = PredictivePPO("MlpLstmPolicy", VecNormalize(env), seed=0, **TINY | {"n_steps": 5}).learn(200)
    env.close()
    assert min(len(history.rewards) for history in agent.learner.store.histories) > 5
    assert agent.gamma == 0.99


def test_defaults_come_from_the_model_and_our_envs_are_batched():
    agent = RecurrentA2C("MlpLstmPolicy", gym.make(SHOPPING, discount=0.8), preset="paper")
    rnn = agent.policy.dynamics.rnn
    assert (agent.gamma, agent.env.num_envs, rnn.hidden_size, rnn.num_layers) == (0.8, 8, 16, 2)


@pytest.mark.parametrize(
    ("env", "given", "message"),
    [
        (Noise(BOX), {"targets": "reference"}, "continuous observations never repeat"),
        (Noise(BOX, BOX), {}, "need Discrete or MultiDiscrete"),
        (Noise(spaces.Box(0, 255, (3, 8, 8), np.uint8)), {}, "image"),
        (Noise(spaces.Discrete(10**9)), {}, "limit"),
        (Noise(BOX), {"preset": "paper"}, "give hidden_size"),
        (SHOPPING, {"targets": "repaly"}, "one of"),
        (SHOPPING, {"learning_rat": 1}, "nearest are learning_rate"),
        (SHOPPING, {"gamma": 1.5}, "from 0 to 1"),
        (SHOPPING, {"n_steps": 2.5}, "whole number"),
        (SHOPPING, {"learning_rate": float("nan")}, "above 0"),
        (SHOPPING, {"preset": "paper", "planning_coef": 0.3}, "set ending_coef above 0"),
        (SHOPPING, {"cell": "rnn"}, "lstm, gru"),
        (SHOPPING, {"targets": None, "lookahead_samples": 4}, "needs a predictor"),
    ],
)
def test_what_cannot_work_is_refused_at_construction(env, given, message):
    with pytest.raises(ValueError, match=message):
        PredictiveA2C("MlpLstmPolicy", env, **given)


def test_a_nan_reward_stops_learning_and_spares_the_weights():
    env = gym.wrappers.TransformReward(Counter(), lambda _: float("nan"))
    agent = PredictiveA2C("MlpLstmPolicy", env, **TINY)
    with pytest.raises(FloatingPointError, match="NaN"):
        agent.learn(100)
    assert np.isfinite(weights(agent.policy)).all()


def test_settings_load_no_torch():
    code = "import sys, agents.predictive.settings; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
