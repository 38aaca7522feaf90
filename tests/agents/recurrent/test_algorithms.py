"""What trains what, which envs work, and what is refused."""

import gc
import subprocess
import sys
import weakref

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from agents import PredictiveA2C, PredictivePPO, PredictiveQ, RecurrentA2C, evaluate
from agents.core.vec_env import POMDPVecEnv
from agents.predictive.build import build_agent
from agents.predictive.settings import ALGORITHMS, for_algorithm
from agents.recurrent.encoding import Encoder
from pomdp_gym import POMDP, Outcome
from tests.agents.toy_envs import TINY, Calls, Counter, Noise, Recall, weights

SHOPPING = "POMDP/Shopping-v0"
COUNTS = "hidden_size n_layers n_envs n_steps n_epochs replay_size replay_batches replay_batch_size"
COUNTS = [*COUNTS.split(), "reference_megabytes", "longest_repeat"]
both = pytest.mark.parametrize("algorithm", [PredictiveA2C, PredictivePPO])
BOX, PICTURE = spaces.Box(-5, 5, (3,)), spaces.Box(0, 255, (7, 7, 3), np.uint8)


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
    agent = algorithm("MlpLstmPolicy", Counter(terminates=True), seed=0, targets=targets, cell=cell, **TINY)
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
    shared = {"seed": 0, "targets": None, "learning_rate": 0.01, **TINY}
    shared |= {"ent_coef": 0.01, "gae_lambda": 0.8, "critic_gradient": 1.0}
    ppo = PredictivePPO("MlpLstmPolicy", SHOPPING, n_epochs=1, batch_size=40, **shared).learn(120)
    a2c = PredictiveA2C("MlpLstmPolicy", SHOPPING, **shared).learn(120)
    np.testing.assert_allclose(weights(ppo.policy), weights(a2c.policy), atol=1e-4)


def test_the_joint_gradient_is_that_of_the_last_rollout_whatever_ppos_epochs_and_whatever_is_in_grad():
    """With plain gradient descent and no predictive loss, the memory's move shows the gradient."""

    def move(algorithm, left_over, **given):
        settings = {"learning_rate": 0, "predictor_learning_rate": 1, "anneal": False, **given, **TINY}
        settings |= {"gae_lambda": 0.8, "planning_coef": 1.0}  # the two have other defaults
        sgd = {"optimizer_class": torch.optim.SGD}
        agent = algorithm("MlpLstmPolicy", Counter(), seed=0, joint=True, policy_kwargs=sgd, **settings)
        agent.observation_coef = agent.reward_coef = agent.ending_coef = 0
        weight = agent.policy.dynamics.rnn.weight_hh_l0
        weight.grad, before = torch.full_like(weight, left_over), weight.detach().clone()
        agent.learn(20)
        return weight.detach() - before

    expected = move(PredictiveA2C, left_over=0)
    largest = expected.abs().max().item()
    assert largest > 1e-5
    moved = move(PredictivePPO, 9, n_epochs=3, batch_size=20)
    np.testing.assert_allclose(moved, expected, atol=largest / 100)


def test_ppos_clipped_loss_equals_a_sum_over_steps():
    settings = {"learning_rate": 0, "n_epochs": 1, "batch_size": None, "normalize_advantage": False}
    agent = PredictivePPO("MlpLstmPolicy", SHOPPING, targets=None, seed=0, **settings, **TINY)
    chances, rng, expected = np.array([0.4, 0.3, 0.1, 0.1, 0.05, 0.05]), np.random.default_rng(0), []
    agent.policy.action_net[-1].weight.data.zero_()
    agent.policy.action_net[-1].bias.data = torch.tensor(chances).log().float()

    def pretend_that_the_policy_has_moved(_):
        buffer = agent.rollout_buffer
        for step in np.ndindex(buffer.rewards.shape):
            ratio, gain = rng.uniform(0.5, 1.5), rng.normal()
            buffer.log_probs[step] = np.log(chances[buffer.actions[step].item()] / ratio)
            buffer.advantages[step] = gain * agent.policy.reward_unit
            expected.append(gain * (min(ratio, 1.2) if gain > 0 else max(ratio, 0.8)))

    log = agent.learn(
        40, Calls(end=pretend_that_the_policy_has_moved), log_interval=None
    ).logger.name_to_value
    assert log["train/policy_loss"] == pytest.approx(-np.mean(expected), abs=1e-5)


@pytest.mark.parametrize("actions", [spaces.Discrete(3), BOX])
def test_ppo_takes_no_ratio_at_a_random_action(actions):
    """The policy does not move here, so its own actions have a ratio of 1. The others' would overflow."""

    def pretend_that_the_random_actions_were_very_unlikely(_):
        buffer, own = agent.rollout_buffer, agent.rollout_buffer.rollout.on_policy
        assert 0 < own.mean() < 1
        buffer.log_probs[~own] = -1000

    agent = PredictivePPO("MlpLstmPolicy", Noise(BOX, actions), learning_rate=0, seed=0, **TINY)
    agent.learn(40, Calls(end=pretend_that_the_random_actions_were_very_unlikely), log_interval=None)
    assert agent.logger.name_to_value["train/approx_kl"] == pytest.approx(0, abs=1e-5)
    assert agent.logger.name_to_value["train/clip_fraction"] == 0


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_family_learns_to_follow_a_cue(algo):
    """Guessing gets half of the best return, which is 1."""

    def rules(state, action):
        ends = state >= 2  # states 0 and 1 show the cue, and lead to the junctions 2 and 3
        return [Outcome(2 + state % 2, 2, 1.0, ends and action == state - 2, terminal=ends)]

    cues = np.eye(3)[[0, 1, 2, 2]]
    model = POMDP.from_rules(
        rules,
        states=4,
        actions=2,
        observations=3,
        start=[0.5, 0.5, 0, 0],
        discount=1,
        initial_observation=cues,
    )
    observe = algo.partition("-")[0] if algo.startswith(("belief", "window")) else "observation"
    env = POMDPVecEnv(model, 8, 10, observe)
    settings = for_algorithm(algo, hidden_size=16, n_steps=10, batch_size=40, replay_batch_size=40)
    assert evaluate(build_agent(algo, env, settings, seed=0).learn(5000), env, 200).mean > 0.9


def test_a_finished_agent_is_freed_without_the_garbage_collector():
    RecurrentA2C("MlpLstmPolicy", SHOPPING, **TINY).learn(
        40
    )  # torch's lazy imports keep their callers' frames
    gc.disable()
    try:
        agent = PredictiveA2C("MlpLstmPolicy", SHOPPING, targets="reference", **TINY).learn(120, Calls())
        table = weakref.ref(agent.learner.reference.table)
        del agent
        assert table() is None
    finally:
        gc.enable()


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
        (spaces.Tuple([BOX, spaces.Discrete(3)]), spaces.MultiBinary(3)),
        (spaces.MultiDiscrete([3, 2] * 10), spaces.MultiDiscrete([30, 20, 10], start=[1, 0, -4])),
        (spaces.Box(-1, 1, (2, 2, 2)), spaces.Box(-0.1, 0.3, (2, 2), np.float64)),
        (PICTURE, None),
        (spaces.Dict({"a": BOX, "b": PICTURE, "c": spaces.Box(0, 255, (40, 36, 1), np.uint8)}), BOX),
        (spaces.Dict({"a": BOX, "b": spaces.MultiDiscrete([2, 5])}), None),
    ],
    ids=str,
)
def test_other_peoples_spaces(algorithm, observations, actions):
    env = Noise(observations, actions)
    agent = algorithm("MlpLstmPolicy", env, seed=0, **TINY).learn(60, log_interval=None)
    assert agent.logger.name_to_value["train/observation_loss"] > 0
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
    np.testing.assert_allclose(encoder(torch.tensor(codes)), expected, atol=1e-5)


def test_in_a_wide_view_the_memory_reads_only_the_symbols_that_change(tmp_path):
    blank = np.zeros(20, int)
    cues = [np.r_[cue, blank[1:]] for cue in (1, 2)]
    env = Recall(spaces.MultiDiscrete([3] * 20), spaces.Discrete(2), cues, blank, int, length=4)
    agent = PredictivePPO("MlpLstmPolicy", env, seed=0, scale_inputs=False, **TINY).learn(400)
    agent.save(tmp_path / "agent.zip")
    episodes = torch.tensor(np.array([*cues, *[blank] * 6]), dtype=torch.float32)
    for policy in (agent.policy, PredictivePPO.load(tmp_path / "agent.zip").policy):
        read = policy.features(episodes).numpy()
        assert not read[:, 3:].any()
        np.testing.assert_allclose(read[:, :3].mean(0), 0, atol=0.15)
        np.testing.assert_allclose(read[:, :3].std(0), 1, atol=0.15)


def test_subprocess_and_normalized_envs_with_episodes_longer_than_a_rollout():
    env = make_vec_env("CartPole-v1", 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    agent = PredictivePPO("MlpLstmPolicy", VecNormalize(env), seed=0, **TINY | {"n_steps": 5}).learn(200)
    env.close()
    assert min(history.lengths[0] for history in agent.learner.store.histories) > 5
    assert agent.gamma == 0.99


def test_defaults_come_from_the_model_and_our_envs_are_batched():
    agent = RecurrentA2C("MlpLstmPolicy", gym.make(SHOPPING, discount=0.8), preset="paper")
    rnn = agent.policy.dynamics.rnn
    assert (agent.gamma, agent.env.num_envs, rnn.hidden_size, rnn.num_layers) == (0.8, 8, 16, 2)


@pytest.mark.parametrize(
    ("env", "given", "message"),
    [
        (Noise(BOX), {"targets": "reference"}, "continuous observations never repeat"),
        (Noise(spaces.Discrete(2), BOX), {"targets": "reference"}, "needs discrete actions"),
        (Noise(BOX, spaces.Box(0, 9, (1,), int)), {}, "needs floats"),
        (Noise(BOX, spaces.Tuple([BOX])), {}, "ActionWrapper"),
        (SHOPPING, {"use_sde": True}, "no gSDE"),
        (SHOPPING, {"policy_kwargs": {"net_ark": []}}, "did you mean net_arch"),
        *[(SHOPPING, {name: 10**9}, f"{name} is .*,") for name in COUNTS],
        (SHOPPING, {"hidden_size": 8000, "n_layers": 3}, "limit"),
        (Noise(spaces.Discrete(10**9)), {}, "limit"),
        (Noise(BOX), {"preset": "paper"}, "give hidden_size"),
        (SHOPPING, {"targets": "repaly"}, "one of"),
        (SHOPPING, {"learning_rat": 1}, "did you mean learning_rate"),
        (SHOPPING, {"gamma": 1.5}, "at least 0 and at most 1"),
        (SHOPPING, {"n_steps": 2.5}, "whole number"),
        (SHOPPING, {"learning_rate": float("nan")}, "at least 0"),
        (SHOPPING, {"preset": "paper", "planning_coef": 0.3}, "set ending_coef above 0"),
        (SHOPPING, {"cell": "rnn"}, "lstm, gru"),
        (SHOPPING, {"lookahead_samples": 4}, "unknown setting"),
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


def test_a_memory_task_is_learned_from_pictures():
    cues = np.zeros((3, 7, 7, 3), np.uint8)
    cues[0, 1, 1], cues[1, 5, 2] = 255, 255
    env = DummyVecEnv([lambda: Recall(PICTURE, spaces.Discrete(2), cues[:2], cues[2], int, length=2)] * 4)
    settings = {"hidden_size": 16, "n_steps": 10, "batch_size": 20, "replay_batch_size": 40}
    agent = PredictivePPO("CnnLstmPolicy", env, seed=0, **settings).learn(2400)
    assert evaluate(agent, env, 100).mean > 0.9


@pytest.mark.parametrize(("targets", "seed"), [("replay", 0), ("replay", 3), (None, 0)])
def test_a_memory_task_is_learned_with_continuous_actions(targets, seed):
    """With a predictor and no bound loss, these seeds leave the bounds before the memory knows the cue."""
    """`Recall` also asserts that each action lies within its bounds."""
    steering = spaces.Box(-0.5, 0.5, (1,))
    env = DummyVecEnv([lambda: Recall(spaces.Discrete(3), steering, [0, 1], 2, lambda a: a[0] > 0, 2)] * 4)
    settings = {"hidden_size": 16, "n_steps": 20, "batch_size": 40, "replay_batch_size": 80}
    agent = PredictivePPO("MlpLstmPolicy", env, targets=targets, seed=seed, **settings).learn(4800)
    assert evaluate(agent, env, 100, deterministic=True).mean > 0.9


def test_the_memory_and_the_predictor_see_the_action_that_the_env_got():
    got, narrow = [], spaces.Box(-0.1, 0.1, (2,))
    env = gym.wrappers.TransformAction(Noise(BOX, narrow, ending=1), lambda a: got.append(a) or a, narrow)
    agent = PredictiveA2C("MlpLstmPolicy", env, seed=0, **TINY).learn(20)
    assert np.abs(agent.rollout_buffer.actions).max() > 0.1
    np.testing.assert_array_equal([history.actions[1] for history in agent.learner.store.histories], got)


@pytest.mark.parametrize("replay", ["latest", "queues"])
def test_replay_of_pictures_stays_within_its_megabytes(replay):
    agent = PredictiveA2C("CnnLstmPolicy", Noise(PICTURE), replay=replay, replay_megabytes=0.02, **TINY)
    store = agent.learn(200).learner.store
    kept = store.histories if replay == "latest" else [each for queue in store.queues for each in queue]
    assert 8_000 < sum(history.codes.nbytes for history in kept) <= 20_000


def test_a_setting_that_the_agent_would_not_read_is_not_taken_in_silence():
    with pytest.raises(ValueError, match=r"replay-q does not read batch_size.* replay_batch_size"):
        PredictiveQ("MlpLstmPolicy", SHOPPING, batch_size=32)
    with pytest.raises(ValueError, match="does not read clip_range"):
        PredictiveA2C("MlpLstmPolicy", SHOPPING, clip_range=0.1)
    with pytest.warns(UserWarning, match="recurrent-ppo does not read reward_coef"):
        PredictivePPO("MlpLstmPolicy", SHOPPING, targets=None, reward_coef=1)
