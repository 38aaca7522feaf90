"""Replay, the paper's queues and the inferential reference."""

from collections import defaultdict

import gymnasium as gym
import numpy as np
import pytest

from agents import PredictiveA2C
from agents.predictive.reference import Reference
from agents.recurrent.replay import LatestHistories, LossQueues
from agents.recurrent.sequences import joined
from tests.agents.toy_envs import rollouts


def test_replay_keeps_the_latest_and_draws_them_equally():
    replay = LatestHistories(capacity=4, max_bytes=np.inf, n_losses=2)
    replay.add(list(np.array([9, 9, 0, 1, 2, 3])), score=None)
    drawn, weights = replay.draw(100_000, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(drawn, weights[:, 0]) / 100_000, [0.25] * 4, atol=0.01)


def test_each_queue_keeps_and_trains_its_own_highest_losses():
    queues = LossQueues(capacity=2, max_bytes=np.inf, n_losses=2)
    for new in ([3, 0], [4, 1, 2]):
        queues.add(list(np.array(new)), score=lambda histories: np.array([[h, -h] for h in histories], float))
    drawn, weights = queues.draw(40, np.random.default_rng(0))
    assert [set(np.array(drawn)[column > 0]) for column in weights.T] == [{3, 4}, {0, 1}]
    queues.report(lambda: np.array([[-9.0 if h == 4 else h, -h] for h in drawn]))
    queues.add([np.int64(2)], score=lambda _: np.array([[2.0, -2.0]]))
    assert queues.queues[0] == [3, 2]


@pytest.fixture(scope="module")
def tiger():
    """An untrained agent and its 3-step episodes, with each step's history and action."""
    env = gym.make("POMDP/Tiger-v0", max_episode_steps=3)
    agent = PredictiveA2C("MlpLstmPolicy", env, n_envs=500, hidden_size=4, seed=0)
    histories = agent.learner.finished_histories(rollouts(agent, 150)[0], limit=3)
    paths = [
        (
            tuple(
                zip(h.actions[1 : t + 1].tolist(), h.codes[1 : t + 1, 0].astype(int).tolist(), strict=True)
            ),
            h.actions[t + 1],
        )
        for h in histories
        for t in range(3)
    ]
    return agent, agent.policy.batch(joined(histories)), paths


def test_the_reference_counts_exactly_and_converges_to_the_bayes_predictor(tiger):
    agent, batch, paths = tiger
    reference, model, visits = (
        Reference(agent.policy.encoder, megabytes=1),
        agent.env.model,
        defaultdict(list),
    )
    reference.update(batch.sequences)
    found = reference.statistics(batch.sequences)
    for step, path in enumerate(paths):
        visits[path].append(step)
    assert len(visits) == 3 + 18 + 108
    for (history, action), steps in visits.items():
        count, mean, counts = (column[steps[0]] for column in found)
        rewards = batch.rewards[steps].numpy().astype(float)
        assert counts.tolist() == np.bincount(batch.next_observations[steps], minlength=3).tolist()
        assert (count, mean) == pytest.approx((len(steps), rewards.mean()), abs=1e-4)
        belief = model.start
        for past in history:
            belief = model.update_belief(belief, *past)
        error = 4 / float(count) ** 0.5  # four standard errors of a unit deviation
        np.testing.assert_allclose(
            counts[:2] / count, model.predict_observation(belief, action), atol=0.5 * error
        )
        assert mean == pytest.approx(belief @ model.expected_reward[:, action], abs=55 * error)


def test_a_full_reference_stays_in_bounds_keeps_common_histories_and_falls_back_on_the_sample(tiger):
    agent, batch, _ = tiger
    small, large = (Reference(agent.policy.encoder, megabytes) for megabytes in (0.0016, 1))
    for reference in (small, large):
        reference.update(batch.sequences)
    assert small.keys.nbytes + small.table.nbytes <= 1600
    kept, exact = small.statistics(batch.sequences), large.statistics(batch.sequences)
    np.testing.assert_array_equal(kept.count[::3], exact.count[::3])
    lost = kept.count == 1
    assert lost.any()
    np.testing.assert_array_equal(kept.observation_counts.sum(axis=1), kept.count)
    unknown = Reference(agent.policy.encoder, 1).statistics(batch.sequences)
    np.testing.assert_array_equal(unknown.reward_mean, batch.rewards)
    np.testing.assert_array_equal(unknown.observation_counts, np.eye(3)[batch.next_observations])


def test_a_full_reference_is_checkpointed_without_a_copy():
    settings = {"targets": "reference", "hidden_size": 4, "reference_megabytes": 0.001}
    agent, other = (PredictiveA2C("MlpLstmPolicy", "POMDP/Shopping-v0", **settings) for _ in range(2))
    state = agent.learn(400).state_dict()
    assert np.shares_memory(state["learner"]["reference"]["rows"].numpy(), agent.learner.reference.table)
    other.load_state_dict(state)
    np.testing.assert_array_equal(other.learner.reference.table, agent.learner.reference.table)


def test_a_historys_loss_has_one_scale_whether_it_was_just_added_or_drawn():
    frozen = {"preset": "paper", "predictor_learning_rate": 0, "seed": 0}
    agents = [PredictiveA2C("MlpLstmPolicy", "POMDP/Tiger-v0", reward_coef=c, **frozen) for c in (1, 10)]
    plain, weighted = (agent.learn(800).learner.store.losses[1] for agent in agents)
    assert len(plain) == 8
    np.testing.assert_allclose(weighted, 10 * plain, rtol=1e-5)
