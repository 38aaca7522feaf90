import numpy as np
import pytest

from agents import PredictiveA2C, RecurrentA2C
from agents.recurrent.collector import Overrides
from agents.recurrent.returns import discounted_sums
from agents.recurrent.sequences import joined
from tests.agents.toy_envs import Counter, rollouts


def test_advantages_are_the_weighted_sums_of_later_errors():
    errors, decay = np.random.default_rng(0).random((2, 6, 2))
    expected = [sum(decay[t:k].prod(axis=0) * errors[k] for k in range(t, 6)) for t in range(6)]
    np.testing.assert_allclose(discounted_sums(errors, decay), expected)


@pytest.mark.parametrize("terminates", [False, True])
def test_a_time_limit_bootstraps_from_the_last_observation_and_an_ending_does_not(terminates):
    agent = PredictiveA2C("MlpLstmPolicy", Counter(3, terminates), seed=0, gae_lambda=1.0, gamma=0.5)
    (rollout,) = rollouts(agent, 5)
    (targets := agent.rollout_buffer).fill(rollout, bonus=0.0, expected=None)
    actions = rollout.actions[:, 0]
    cut_off = 0 if terminates else agent.trace([0, 1, 2, 3], actions[:3]).values[-1]
    unfinished = agent.trace([0, 1, 2], actions[3:]).values[-1]
    expected = [1 + 2 / 2 + 3 / 4 + cut_off / 8, 2 + 3 / 2 + cut_off / 4, 3 + cut_off / 2]
    expected += [1 + 2 / 2 + unfinished / 4, 2 + unfinished / 2]
    np.testing.assert_allclose(targets.returns[:, 0], expected, atol=1e-5)


def test_a_lambda_return_is_the_weighted_mean_of_the_n_step_returns():
    agent = RecurrentA2C("MlpLstmPolicy", Counter(3, terminates=True), seed=0, gae_lambda=0.25, gamma=0.5)
    (rollout,) = rollouts(agent, 3)
    (targets := agent.rollout_buffer).fill(rollout, bonus=0.0, expected=None)
    values = agent.trace([0, 1, 2], rollout.actions[:2, 0]).values
    one, two, whole = 1 + values[1] / 2, 1 + 2 / 2 + values[2] / 4, 1 + 2 / 2 + 3 / 4
    assert targets.returns[0, 0] == pytest.approx(3 / 4 * one + 3 / 16 * two + 1 / 16 * whole, abs=1e-5)


def test_the_predictor_sees_raw_rewards_and_the_last_observation_at_a_time_limit():
    agent = PredictiveA2C("MlpLstmPolicy", Counter(3), seed=0, n_steps=7, replay_batch_size=6)
    agent.policy.value_net[-1].bias.data.fill_(100)  # a bootstrap would show
    agent.learn(14)
    batch = agent.policy.batch(joined(agent.learner.store.histories))
    assert batch.rewards.tolist() == batch.next_observations.tolist() == [1, 2, 3] * 4
    assert not batch.terminated.any()
    assert batch.truncated.tolist() == [False, False, True] * 4


@pytest.mark.parametrize("states_are_kept", [True, False])
def test_long_episodes_are_put_together_across_rollouts_and_cut_into_pieces(states_are_kept):
    agent = PredictiveA2C("MlpLstmPolicy", Counter(11, terminates=True), seed=0, previous_reward=True)
    parts = rollouts(agent, 4, count=3)
    for part in parts * (not states_are_kept):
        part.slots[:] = -1
    first, second = [history for part in parts for history in agent.learner.finished_histories(part, limit=7)]
    assert (first.codes[:, 0].tolist(), *first.first, *first.terminated) == (list(range(8)), True, False)
    assert (second.codes[:, 0].tolist(), *second.first, *second.terminated) == (
        list(range(7, 12)),
        False,
        True,
    )
    assert (len(first.memory), len(second.memory)) == (0, 1)
    batch = agent.policy.batch(joined([first, second]))
    collected = np.concatenate([part.i_states[:, 0] for part in parts])[:11]
    np.testing.assert_allclose(batch.i_states.detach(), collected, atol=1e-5)
    assert batch.terminated.tolist() == [False] * 10 + [True]


def test_a_random_action_has_no_advantage_and_cuts_the_return():
    settings = {"gae_lambda": 1.0, "gamma": 0.5}
    agent = PredictiveA2C("MlpLstmPolicy", Counter(3, terminates=True), seed=0, **settings)
    (rollout,) = rollouts(agent, 3)
    rollout.on_policy[1] = False
    (targets := agent.rollout_buffer).fill(rollout, bonus=0.0, expected=None)
    values = agent.trace([0, 1, 2], rollout.actions[:2, 0]).values
    np.testing.assert_allclose(targets.returns[:, 0], [1 + values[1] / 2, values[1], 3], atol=1e-5)
    np.testing.assert_allclose(targets.advantages[:, 0], targets.returns[:, 0] - values, atol=1e-5)


def test_a_subclass_changes_actions_rewards_targets_and_losses_through_the_hooks():
    class Mine(RecurrentA2C):
        def override_actions(self, shape):
            return Overrides(np.arange(3)[:, None] == 1, np.ones(shape, int))

        def reward_bonus(self, rollout):
            return 10.0

        def expected_values(self, rollout):
            return np.full((3, 1), 7.0)

        def policy_losses(self, minibatch):
            return {"second_action": (1e6, minibatch.parameters[:, 1].mean())}

    settings = {"n_steps": 3, "gamma": 0.0, "scale_rewards": False, "hidden_size": 8}
    agent = Mine("MlpLstmPolicy", Counter(3), seed=0, **settings).learn(3)
    assert agent.rollout_buffer.actions[1].item() == 1
    np.testing.assert_allclose(agent.rollout_buffer.returns[:, 0], [11, 7, 13], atol=1e-5)
    assert (agent.learn(60).rollout_buffer.actions[:, 0, 0] == [0, 1, 0]).all()
