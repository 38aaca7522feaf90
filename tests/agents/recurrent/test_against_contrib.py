"""One update of our PPO is sb3-contrib's, from the same weights and the same steps."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv

from agents import PredictivePPO
from agents.recurrent.rollout import Overrides
from tests.agents.toy_envs import Calls

SHARED = {
    "n_steps": 12,
    "batch_size": 36,
    "n_epochs": 4,
    "learning_rate": 0.02,
    "gamma": 0.9,
    "gae_lambda": 0.6,
    "ent_coef": 0.02,
    "clip_range": 0.05,
    "normalize_advantage": False,  # theirs divides by n − 1, and ours by n
    "seed": 0,
}
NETWORK = {"lstm_hidden_size": 6, "net_arch": [5], "activation_fn": torch.nn.Tanh}


class Walk(gym.Env):
    """Deterministic, with endings and time limits. It can show what our memory reads of the last step."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, start, shows_action):
        self.start, self.shows_action = start, shows_action
        self.observation_space = gym.spaces.Box(0, 1, (7 if shows_action else 4,))

    def reset(self, *, seed=None, options=None):
        self.place, self.time = self.start, 0
        return self.seen(2), {}

    def step(self, action):
        self.place, self.time = (self.place + 2 * action - 1) % 4, self.time + 1
        return self.seen(action), self.place - 1.5, self.place == 3, self.time == 4, {}

    def seen(self, action):
        return np.concatenate([np.eye(4)[self.place], np.eye(3)[action]])[: self.observation_space.shape[0]]


def walks(shows_action):
    return DummyVecEnv([lambda start=start: Walk(start, shows_action) for start in range(3)])


def paired_parts(ours, theirs):
    return [
        (ours.dynamics.actor.rnn, theirs.lstm_actor),
        (ours.dynamics.critic.rnn, theirs.lstm_critic),
        (ours.action_net[1], theirs.mlp_extractor.policy_net[0]),
        (ours.action_net[3], theirs.action_net),
        (ours.value_net[1], theirs.mlp_extractor.value_net[0]),
        (ours.value_net[3], theirs.value_net),
    ]


def test_advantages_and_the_weights_after_an_update_are_recurrent_ppos(monkeypatch):
    # Their buffer cuts one sequence at a random step, which stops the gradient there.
    monkeypatch.setattr(np.random, "randint", lambda _: 0)
    theirs = RecurrentPPO("MlpLstmPolicy", walks(True), policy_kwargs=NETWORK, **SHARED)
    actions, seen = [], {}

    class Replaying(PredictivePPO):
        def override_actions(self, shape):
            return Overrides(np.ones(shape, bool), np.array(actions))

        def _receive(self, rollout, rollout_buffer):
            rollout.on_policy[:] = True
            super()._receive(rollout, rollout_buffer)

    plain = {"targets": None, "critic_memory": "own", "scale_rewards": False, "anneal": False}
    ours = Replaying("MlpLstmPolicy", walks(False), policy_kwargs=NETWORK, **SHARED, **plain)
    for cell in (ours.policy.dynamics.actor, ours.policy.dynamics.critic):
        cell.initial.requires_grad_(False)
    for own, other in paired_parts(ours.policy, theirs.policy):
        own.load_state_dict(other.state_dict())
    before = theirs.policy.lstm_actor.weight_hh_l0.clone()

    def keep_targets(_):
        seen.update(advantages=theirs.rollout_buffer.advantages.copy())

    theirs.learn(36, Calls(step=lambda call: actions.append(call.locals["actions"]), end=keep_targets))
    ours.learn(36, log_interval=None)

    rollout = ours.rollout_buffer.rollout
    assert rollout.terminated.any()
    assert (rollout.done & ~rollout.terminated).any()
    np.testing.assert_allclose(ours.rollout_buffer.advantages, seen["advantages"], atol=1e-4)
    assert (theirs.policy.lstm_actor.weight_hh_l0 - before).abs().max() > 0.02
    for own, other in paired_parts(ours.policy, theirs.policy):
        torch.testing.assert_close(own.state_dict(), other.state_dict(), atol=2e-4, rtol=0)
    log, their_log = ours.logger.name_to_value, theirs.logger.name_to_value
    assert log["train/clip_fraction"] == pytest.approx(their_log["train/clip_fraction"])
    assert log["train/clip_fraction"] > 0
