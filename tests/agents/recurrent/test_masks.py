"""An env's `action_masks()` binds acting, exploring, the losses and lookahead."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from agents import Auxiliary, PredictiveA2C, PredictivePPO, PredictiveQ, evaluate
from agents.predictive.policy import MlpLstmPolicy
from tests.agents.toy_envs import TINY, in_torch, weights

AGENTS = [PredictiveA2C, PredictivePPO, PredictiveQ]


class Forbidding(gym.Env):
    """Forbids a random value of each part of the action, which it does not show. Taking that one fails."""

    observation_space = spaces.Discrete(1)

    def __init__(self, action_space, sizes):
        self.action_space, self.sizes = action_space, sizes

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.forbidden = 0, self.np_random.integers(self.sizes)
        return 0, {}

    def step(self, action):
        assert (np.ravel(action) - getattr(self.action_space, "start", 0) != self.forbidden).all()
        self.time, self.forbidden = self.time + 1, self.np_random.integers(self.sizes)
        return 0, self.np_random.normal(), False, self.time == 7, {}

    def action_masks(self):
        return np.concatenate([np.arange(n) != no for n, no in zip(self.sizes, self.forbidden, strict=True)])


class Offer(gym.Env):
    """Action i pays i. The first step allows all three, and the second only 0 and 1."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        assert self.action_masks()[action]
        self.time += 1
        return 0, float(action), self.time == 2, False, {}

    def action_masks(self):
        return np.array([True, True, self.time == 0])


def three():
    return Forbidding(spaces.Discrete(3), [3])


@pytest.mark.parametrize("algorithm", AGENTS)
@pytest.mark.parametrize(
    ("space", "sizes"), [(spaces.Discrete(3, start=5), [3]), (spaces.MultiDiscrete([2, 3]), [2, 3])]
)
def test_no_forbidden_action_is_taken_in_learning_or_evaluation(algorithm, space, sizes):
    agent = algorithm("MlpLstmPolicy", Forbidding(space, sizes), seed=0, **TINY).learn(200)
    evaluate(agent, Forbidding(space, sizes), 5)
    assert np.isfinite(weights(agent.policy)).all()


def test_masks_bind_actions_that_are_too_many_to_list_and_lookahead():
    many, bits = Forbidding(spaces.MultiDiscrete([3] * 9), [3] * 9), Forbidding(spaces.MultiBinary(2), [2, 2])
    for env in (three(), many, bits):
        agent = PredictivePPO("MlpLstmPolicy", env, seed=0, **TINY).learn(100)
        assert len(evaluate(agent, env, 5).returns) == 5


@pytest.mark.parametrize("policy", [MlpLstmPolicy, in_torch(MlpLstmPolicy)])
def test_the_losses_are_those_of_the_policy_over_the_allowed_actions(policy):
    agent = PredictivePPO(policy, three(), targets=None, learning_rate=0, seed=0, **TINY)
    agent.policy.action_net[-1].weight.data.zero_()
    agent.policy.action_net[-1].bias.data.zero_()
    log = agent.learn(20, log_interval=None).logger.name_to_value
    np.testing.assert_allclose(agent.rollout_buffer.log_probs, np.log(1 / 2), atol=1e-6)
    assert (log["train/entropy"], log["train/approx_kl"]) == pytest.approx((np.log(2), 0), abs=1e-6)


def test_a_q_value_counts_only_what_is_allowed_next():
    agent = PredictiveQ("MlpLstmPolicy", Offer(), targets=None, gamma=1.0, seed=0, hidden_size=16, n_steps=20)
    agent.learn(1500)
    trace = agent.trace([0, 0], [2], action_masks=[[1, 1, 1], [1, 1, 0]])
    assert trace.action_values[:, 2] == pytest.approx([2 + 1, -np.inf], abs=0.15)
    assert trace.values == pytest.approx([2 + 1, 1], abs=0.15)
    assert evaluate(agent, Offer(), 2).mean == 3


@pytest.mark.parametrize("algorithm", AGENTS)
def test_a_trace_needs_the_masks_and_gives_no_chance_to_what_they_forbid(algorithm):
    agent = algorithm("MlpLstmPolicy", three(), seed=0, **TINY)
    trace = agent.trace([0, 0, 0], [0, 1], action_masks=np.eye(3))
    np.testing.assert_array_equal(trace.action_probabilities, np.eye(3))
    with pytest.raises(ValueError, match="give trace those of each observation"):
        agent.trace([0], [])


def test_an_auxiliary_sees_the_masks_of_replayed_steps():
    seen = []

    class Watching(Auxiliary):
        source = "replay"

        def losses(self, batch):
            seen.append((batch.first, batch.action_masks, batch.next_action_masks))
            return {"nothing": batch.i_states.sum(1) * 0}

    PredictiveA2C("MlpLstmPolicy", Offer(), auxiliaries=[Watching], seed=0, **TINY).learn(60)
    first, masks, following = map(torch.cat, zip(*seen, strict=True))
    assert masks[first].all()
    assert masks[~first].unique(dim=0).tolist() == following[first].unique(dim=0).tolist() == [[1, 1, 0]]


@pytest.mark.parametrize(
    ("masks", "message"), [([0, 0, 0], "allows no action"), ([1, 1], "3 booleans"), ([1, 2, 0], "3 booleans")]
)
def test_a_bad_mask_is_refused(masks, message):
    with pytest.raises(ValueError, match=message):
        PredictiveA2C("MlpLstmPolicy", three(), **TINY).predict(0, action_masks=masks)


def test_an_evaluation_that_passes_no_masks_is_refused_and_sb3_contribs_works(tmp_path):
    agent = PredictivePPO("MlpLstmPolicy", three(), seed=0, **TINY)
    with pytest.raises(ValueError, match="MaskableEvalCallback"):
        agent.learn(20, [EvalCallback(Monitor(three()))])
    assert agent.num_timesteps == 0
    agent.learn(20, callback := MaskableEvalCallback(Monitor(three()), eval_freq=10, verbose=0))
    assert np.isfinite(callback.last_mean_reward)
    agent.save(tmp_path / "agent.zip")
    with pytest.raises(ValueError, match="give predict action_masks"):
        evaluate_policy(PredictivePPO.load(tmp_path / "agent.zip"), Monitor(three()))
