"""What works on sb3-contrib's RecurrentPPO works on ours. Each test runs on both, unless it says why not."""

import copy
import io
import pickle
from functools import partial

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.distributions import DiagGaussianDistribution
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from agents import PredictivePPO
from tests.agents.toy_envs import Calls, Counter, Noise, weights

CARTPOLE, BOX = "CartPole-v1", spaces.Box(-1, 2, (2,))


@pytest.fixture(params=["sb3-contrib", "ours", "ours without prediction"])
def make(request):
    def build(env=CARTPOLE, policy="MlpLstmPolicy", wrap=lambda base: base, policy_kwargs=(), **given):
        base = RecurrentPPO if request.param == "sb3-contrib" else PredictivePPO
        given = {"n_steps": 12, "batch_size": 12, "n_epochs": 1, "ent_coef": 0.0, "seed": 0} | given
        given |= {"targets": None} if "without" in request.param else {}
        given["policy_kwargs"] = {"lstm_hidden_size": 8, **dict(policy_kwargs)}
        return wrap(base)(
            policy, make_vec_env(env, 2) if isinstance(env, str) else env, device="cpu", **given
        )

    return build


def zero_states(agent, n):
    layers, _, size = agent.policy.lstm_hidden_state_shape
    pair = torch.zeros(layers, n, size), torch.zeros(layers, n, size)
    return RNNStates(pair, pair)


def test_overrides_are_called_and_find_the_buffers_fields(make):
    calls = []

    def subclass(base):
        class Mine(base):
            def collect_rollouts(self, env, callback, rollout_buffer, n_rollout_steps):
                calls.append(n_rollout_steps)
                return super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps)

            def train(self):
                buffer = self.rollout_buffer
                for name in ("rewards", "values", "log_probs", "advantages", "returns", "episode_starts"):
                    assert getattr(buffer, name).shape == (12, 2)
                assert (buffer.observations.shape, buffer.actions.shape) == ((12, 2, 4), (12, 2, 1))
                assert buffer.hidden_states_pi.shape == buffer.cell_states_vf.shape == (12, 1, 2, 8)
                np.testing.assert_allclose(buffer.returns, buffer.values + buffer.advantages, atol=1e-5)
                calls.append(buffer.full)
                super().train()

        return Mine

    make(wrap=subclass).learn(48)
    assert calls == [12, True, 12, True]


@pytest.mark.parametrize("env", [CARTPOLE, "Pendulum-v1"])
def test_the_policy_gives_the_buffers_own_values_and_log_probabilities(make, env):
    agent, checked = make(env), []

    def check(_):
        for data in copy.deepcopy(agent.rollout_buffer).get(12):
            actions = data.actions.long().flatten() if env == CARTPOLE else data.actions
            values, log_probs, _ = agent.policy.evaluate_actions(
                data.observations, actions, data.lstm_states, data.episode_starts
            )
            alone = agent.policy.predict_values(data.observations, data.lstm_states.vf, data.episode_starts)
            law, _ = agent.policy.get_distribution(
                data.observations, data.lstm_states.pi, data.episode_starts
            )
            found = torch.stack([values[:, 0], alone[:, 0], log_probs, law.log_prob(actions)])
            stored = torch.stack([data.old_values, data.old_values, data.old_log_prob, data.old_log_prob])
            torch.testing.assert_close(found * data.mask, stored * data.mask, atol=1e-3, rtol=1e-3)
            checked.append(data.mask.sum())

    agent.learn(72, Calls(end=check))
    assert sum(checked) == 72


def test_sb3_contribs_own_train_runs_on_our_policy_and_buffer():
    mine = type("Mine", (PredictivePPO,), {"train": RecurrentPPO.train})
    agent = mine("MlpLstmPolicy", CARTPOLE, targets=None, ent_coef=0.0, n_envs=2, n_steps=12, hidden_size=8)
    before = weights(agent.policy)
    assert (weights(agent.learn(48).policy) != before).mean() > 0.9


def test_forward_from_hand_made_states_equals_predict(make):
    agent = make(policy_kwargs={"n_lstm_layers": 2})
    observations, states = (
        np.random.default_rng(0).normal(size=(4, 3, 4)).astype(np.float32),
        zero_states(agent, 3),
    )
    state = tuple(part.double().numpy() for part in states.pi)
    for seen, starts in zip(observations, np.eye(4, 3, k=-1), strict=True):
        actions, values, log_probs, states = agent.policy(
            torch.tensor(seen), states, torch.tensor(starts).float(), True
        )
        predicted, state = agent.predict(seen, state, starts, deterministic=True)
        assert (actions.tolist(), values.shape, log_probs.shape) == (predicted.tolist(), (3, 1), (3,))
    assert states.pi[0].shape == states.pi[1].shape == (2, 3, 8)


def test_the_optimizer_is_the_one_asked_for_over_the_real_parameters(make):
    options = {"optimizer_class": torch.optim.RMSprop, "optimizer_kwargs": {"alpha": 0.9}}
    policy = make(policy_kwargs=options).learn(24).policy
    assert (type(policy.optimizer), policy.optimizer.defaults["alpha"]) == (torch.optim.RMSprop, 0.9)
    weight = next(policy.value_net.parameters())
    assert policy.optimizer.state[weight]["square_avg"].shape == weight.shape


def test_a_callback_finds_sb3s_locals(make):
    agent, steps = make(), []

    def step(callback):
        seen = callback.locals
        np.testing.assert_array_equal(seen["obs_tensor"], agent._last_obs)
        steps.append([seen["obs_tensor"].numpy(), seen["new_obs"], seen["values"][:, 0], seen["log_probs"]])

    def end(_):
        before, after, values, log_probs = map(np.array, zip(*steps, strict=True))
        np.testing.assert_array_equal(before[1:], after[:-1])
        np.testing.assert_array_equal(agent.rollout_buffer.observations, before)
        np.testing.assert_allclose(agent.rollout_buffer.values, values, atol=1e-5)
        np.testing.assert_allclose(agent.rollout_buffer.log_probs, log_probs, atol=1e-5)

    agent.learn(24, Calls(step, end=end))
    assert len(steps) == 12


def test_rewards_that_a_callback_changes_reach_the_returns(make):
    agent = make(Counter(3, terminates=True), gamma=0.0)

    def end(_):
        agent.rollout_buffer.rewards += 100
        agent.rollout_buffer.compute_returns_and_advantage(torch.zeros(1), np.ones(1, bool))

    agent.random_share = 0
    agent.learn(12, Calls(step=lambda callback: callback.locals["rewards"].__imul__(2), end=end))
    np.testing.assert_allclose(agent.rollout_buffer.returns.ravel(), [102, 104, 106] * 4, rtol=1e-5)


def test_a_callback_can_replace_the_learning_rates_schedule(make):
    agent = make()
    agent.learn(24, Calls(start=lambda _: setattr(agent, "lr_schedule", lambda _: 1e-4)))
    assert agent.policy.optimizer.param_groups[0]["lr"] == 1e-4


@pytest.mark.parametrize("when", ["step", "start", "end"])
def test_an_env_set_by_a_callback_gets_the_next_rollout(when):
    """RecurrentPPO needs a reset by hand here."""
    agent = PredictivePPO("MlpLstmPolicy", Counter(), n_steps=6, hidden_size=8)
    harder = gym.wrappers.TransformReward(Counter(), lambda reward: -reward)
    agent.learn(18, Calls(**{when: lambda _: agent.set_env(harder) if agent.num_timesteps == 6 else None}))
    assert [each.rewards[1:].tolist() for each in agent.learner.store.histories] == [[1, 2, 3]] * 2 + [
        [-1, -2, -3]
    ] * 4


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda agent: pickle.loads(cloudpickle.dumps(agent))])
def test_a_copy_goes_on_learning_by_itself(make, clone):
    agent = make().learn(48)
    agent.predict(np.zeros(4))  # RecurrentPPO cannot be copied while it holds its last update's graph
    twin, before = clone(agent), weights(agent.policy)
    twin.learn(48, reset_num_timesteps=False)
    assert (weights(twin.policy) != before).mean() > 0.5
    np.testing.assert_array_equal(weights(agent.policy), before)


def test_load_takes_what_sb3_users_pass(make):
    options = {"net_arch": {"pi": [5], "vf": [6, 7]}, "activation_fn": nn.ELU}
    agent = make(
        gym.make(CARTPOLE),
        policy_kwargs=options,
        max_grad_norm=np.inf,
        batch_size=None if type(make()) is PredictivePPO else 12,
    )
    agent.learn(12).save(file := io.BytesIO())
    load = partial(type(agent).load, device="cpu")
    assert load(file, policy_kwargs={"lstm_hidden_size": 8, **options}).policy_kwargs == agent.policy_kwargs
    with pytest.raises(ValueError, match=r"policy[ _]kwargs"):
        load(file, policy_kwargs={"lstm_hidden_size": 9})
    zoo = {"learning_rate": 0.0, "lr_schedule": lambda _: 0.0, "clip_range": lambda _: 0.0}
    np.testing.assert_array_equal(weights(load(file, custom_objects=zoo).policy), weights(agent.policy))
    shapes = {tuple(each.weight.shape) for each in agent.policy.modules() if isinstance(each, nn.Linear)}
    assert {(5, 8), (2, 5), (6, 8), (7, 6), (1, 7)} <= shapes
    assert sum(isinstance(each, nn.ELU) for each in agent.policy.modules()) == 3


def test_load_with_more_envs_and_a_numpy_learning_rate():
    """RecurrentPPO makes one env of an id."""
    agent = PredictivePPO("MlpLstmPolicy", gym.make(CARTPOLE), learning_rate=np.float64(1e-3), n_steps=12)
    agent.learn(12).save(file := io.BytesIO())
    loaded = PredictivePPO.load(file, CARTPOLE, n_envs=4)
    assert (loaded.env.num_envs, loaded.learn(48).num_timesteps) == (4, 48)
    with pytest.raises(ValueError, match="n_envs is 4, but the env has 1"):
        PredictivePPO.load(file, gym.make(CARTPOLE), n_envs=4)


class Extractor(BaseFeaturesExtractor):
    def __init__(self, observation_space, features_dim):
        super().__init__(observation_space, features_dim)
        self.layer = nn.Linear(3 + 3 * 4 * 4, features_dim)

    def forward(self, observations):
        assert observations["picture"].shape[1:] == (3, 4, 4) and observations["picture"].max() <= 1
        return self.layer(
            torch.cat([observations["symbol"].flatten(1), observations["picture"].flatten(1)], 1)
        )


@pytest.mark.parametrize(
    "options",
    [
        {"ortho_init": True, "log_std_init": -1, "lstm_kwargs": {"dropout": 0.1}, "n_lstm_layers": 2},
        {"shared_lstm": True, "enable_critic_lstm": False},
        {"enable_critic_lstm": False},
        {"share_features_extractor": False},
    ],
    ids=str,
)
def test_a_features_extractor_is_trained_under_each_of_sb3s_options(make, options):
    space = spaces.Dict({"symbol": spaces.Discrete(3), "picture": spaces.Box(0, 255, (4, 4, 3), np.uint8)})
    options = options | {
        "features_extractor_class": Extractor,
        "features_extractor_kwargs": {"features_dim": 6},
    }
    agent = make(
        Noise(space, BOX, ending=0.3), "MultiInputLstmPolicy", policy_kwargs=options, clip_range_vf=0.5
    )
    extractors = [each for each in agent.policy.modules() if isinstance(each, Extractor)]
    assert len(extractors) == (1 if options.get("share_features_extractor", True) else 2)
    before = list(map(weights, extractors))
    agent.learn(24)
    assert all((weights(each) != old).any() for each, old in zip(extractors, before, strict=True))
    assert BOX.contains(agent.predict(space.sample())[0])


@pytest.mark.parametrize(
    "space",
    [
        BOX,
        spaces.MultiBinary(3),
        spaces.Discrete(3, start=2),
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiDiscrete([30, 9, 20]),
    ],
    ids=str,
)
def test_our_log_probabilities_and_entropies_equal_sb3s_distributions(space):
    agent = PredictivePPO("MlpLstmPolicy", Noise(BOX, space), hidden_size=8, strong_init=False, seed=0)
    policy, seen, states, starts = agent.policy, torch.randn(5, 2), zero_states(agent, 5), torch.zeros(5)
    if space is BOX:
        policy.log_std.data = torch.tensor([-0.7, 0.4])
    actions, _, log_probs, _ = policy(seen, states, starts)
    law, _ = policy.get_distribution(seen, states.pi, starts)
    assert isinstance(law, DiagGaussianDistribution) == (space is BOX)
    torch.testing.assert_close(law.log_prob(actions.float()), log_probs)
    torch.testing.assert_close(
        policy.evaluate_actions(seen, actions, states, starts)[1:], (log_probs, law.entropy())
    )
    assert law.mode().tolist() == policy(seen, states, starts, deterministic=True)[0].tolist()
