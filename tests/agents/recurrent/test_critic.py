"""A critic of one's own, and who may read the true state."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch import nn

from agents import Critic, PredictiveA2C, PredictivePPO, RecurrentA2C
from agents.experiments import load_run
from pomdp_gym import POMDP, Outcome, POMDPEnv
from tests.agents.experiments.helpers import TINY as TINY_RUN
from tests.agents.experiments.helpers import run_folders, summary, train
from tests.agents.toy_envs import TINY, Calls, Counter, weights


def lottery():
    """A hidden coin pays 1 or 3, and the episode ends. So the history is worth 2."""

    def rules(state, action):
        return [Outcome(state, 0, 1.0, 1 + 2 * state, terminal=True)]

    return POMDPEnv(POMDP.from_rules(rules, states=2, actions=2, observations=1, start=[0.5, 0.5]))


def battleship():
    return gym.make("POMDP/Battleship-v0", size=3, ships=[2])


class StateOnly(Critic):
    privileged = True

    def __init__(self, spec):
        super().__init__(spec)
        self.net = nn.Linear(spec.state_size, 1)

    def forward(self, i_states, state_features):
        return self.net(state_features)


@pytest.mark.parametrize(
    ("algorithm", "given"),
    [
        (RecurrentA2C, {"critic_state": True}),
        (PredictivePPO, {"critic": StateOnly, "targets": None, "critic_memory": "own"}),
        (PredictiveA2C, {"critic_state": True}),
    ],
)
def test_an_asymmetric_critic_learns_each_states_value_and_the_other_head_the_historys(algorithm, given):
    shape = {"hidden_size": 8, "n_envs": 8, "n_steps": 10, "halving_updates": 60, "learning_rate": 0.03}
    agent = algorithm("MlpLstmPolicy", lottery(), seed=0, **shape, **given).learn(8000)
    buffer = agent.rollout_buffer
    assert agent.privileged
    np.testing.assert_allclose(buffer.values, 1 + 2 * buffer.rollout.states, atol=0.2)
    assert agent.trace([None], []).values[0] == pytest.approx(2, abs=0.25)


def test_a_critic_that_is_not_privileged_is_given_no_state():
    widths = set()

    class Blind(StateOnly):
        privileged = False

        def forward(self, i_states, state_features):
            widths.add((self.spec.state_size, state_features.shape[1]))
            return i_states.sum(1)

    with pytest.warns(UserWarning, match="zero-element"):
        agent = RecurrentA2C("MlpLstmPolicy", lottery(), critic=Blind, auxiliaries="state-prediction")
    agent.learn(400)
    assert widths == {(0, 0)}


@pytest.mark.parametrize("callback", [None, Calls()], ids=["compiled", "stepped"])
def test_a_hook_gets_the_true_states_only_if_its_agent_is_privileged(callback):
    class Peeking(RecurrentA2C):
        def reward_bonus(self, rollout):
            np.testing.assert_array_equal(rollout.rewards, 1 + 2 * rollout.states)
            np.testing.assert_array_equal(rollout.state_features.argmax(2), rollout.next_states)
            return 0.0

    class Labeled(Peeking):
        privileged = True

    assert Labeled("MlpLstmPolicy", lottery(), n_steps=5).learn(40, callback).privileged
    with pytest.raises(ValueError, match="privileged = True"):
        Peeking("MlpLstmPolicy", lottery(), n_steps=5).learn(40, callback)
    with pytest.raises(ValueError, match="needs the true states"):
        Labeled("MlpLstmPolicy", Counter())


def test_privileged_parts_work_on_a_simulator(tmp_path):
    agent = PredictivePPO(
        "MlpLstmPolicy", battleship(), critic_state=True, auxiliaries="state-prediction", seed=0, **TINY
    ).learn(80, log_interval=None)
    rollout = agent.rollout_buffer.rollout
    ships, fired = np.split(rollout.state_features, 2, axis=2)
    np.testing.assert_array_equal(fired, ~rollout.masks)
    assert (ships.sum(2) == 2).all()
    assert agent.logger.name_to_value["train/state_loss"] > 0
    with pytest.raises(ValueError, match="read state_features"):
        _ = rollout.states
    agent.save(tmp_path / "agent.zip")
    np.testing.assert_array_equal(
        weights(PredictivePPO.load(tmp_path / "agent.zip").policy), weights(agent.policy)
    )


def test_a_run_with_the_state_critic_is_labeled_and_opens(tmp_path):
    assert train(f"{TINY_RUN} --algo recurrent-ppo --critic-state", tmp_path) == 0
    (folder,) = run_folders(tmp_path)
    assert summary(folder)["privileged"]
    assert isinstance(load_run(folder)[0].policy.critic, Critic)


def test_a_new_reward_unit_changes_no_value_of_the_critic():
    policy = RecurrentA2C("MlpLstmPolicy", lottery(), critic_state=True, seed=0).learn(400).policy
    given = torch.ones(2, 64), np.arange(2)
    before = policy.critic_values(*given) * policy.reward_unit
    policy.notice_reward(100.0)
    policy.notice_returns(50.0)
    torch.testing.assert_close(policy.critic_values(*given) * policy.reward_unit, before)
