"""An agent's tracker holds the i-states that training computes."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from agents import PredictiveA2C, TrackerObservation
from agents.core.vec_env import make_vec_env
from tests.agents.toy_envs import TINY, Noise, rollouts

TIGER = "POMDP/Tiger-v0"


def mixed():
    parts = {"symbol": spaces.Discrete(3, start=2), "real": spaces.Box(-9, 9, (2,))}
    return Noise(spaces.Dict(parts), spaces.Box(-1, 1, (2,)), ending=0)


@pytest.mark.parametrize(
    ("policy", "env", "given"),
    [
        ("MlpLstmPolicy", lambda: TIGER, {}),
        ("MlpLstmPolicy", lambda: TIGER, {"cell": "transformer", "previous_reward": True}),
        ("MlpLstmPolicy", mixed, {"targets": None, "cell": "lru", "critic_memory": "own"}),
        ("MlpPolicy", lambda: make_vec_env(TIGER, 2, observe="belief"), {"targets": None}),
    ],
)
def test_the_features_are_the_i_states_of_an_unrolled_history(policy, env, given):
    agent = PredictiveA2C(policy, env(), seed=0, **given, **TINY).learn(40)
    tracker, encoder = pickle.loads(pickle.dumps(agent.tracker)), agent.policy.encoder
    (rollout,) = rollouts(agent, 6, epsilon=0.5)
    states = [tracker.start(encoder.arrays(rollout.codes[0]))]
    for t in range(5):
        step = agent.policy.actions.to_env(rollout.taken[t]), encoder.arrays(rollout.next_codes[t])
        states.append(tracker.update(states[-1], *step, rollout.rewards[t]))
    found = np.stack([tracker.features(state) for state in states], axis=1)
    unrolled = agent.policy.batch(rollout.sequences).i_states.detach()
    assert (found.dtype, found.shape) == (np.float32, (agent.n_envs, 6, tracker.size))
    np.testing.assert_allclose(found.reshape(-1, tracker.size), unrolled, atol=1e-4)


def test_a_forecast_is_the_traces_prediction_for_that_action():
    agent = PredictiveA2C("MlpLstmPolicy", TIGER, seed=0, **TINY).learn(80)
    tracker, trace = agent.tracker, agent.trace([2, 1], [0])
    state = tracker.update(tracker.start([2, 2, 2]), [0, 0, 0], [1, 1, 1])
    forecast = tracker.forecast(state, [0, 1, 2])
    np.testing.assert_allclose(forecast.observations, trace.observation_probabilities[1], atol=1e-6)
    np.testing.assert_allclose(forecast.rewards, trace.rewards[1], atol=1e-4)
    without = PredictiveA2C("MlpLstmPolicy", TIGER, targets=None, **TINY).tracker
    assert without.forecast(without.start([2]), [0]) == (None, None)


def test_the_memory_is_frozen_and_leaves_the_reference_behind():
    agent = PredictiveA2C("MlpLstmPolicy", TIGER, targets="reference", cell="lru", max_history=9, **TINY)
    env = TrackerObservation(gym.make(TIGER), agent.tracker)
    before, _ = env.reset(seed=0)
    agent.learn(80)
    np.testing.assert_array_equal(env.reset(seed=0)[0], before)
    assert not np.allclose(agent.tracker.features(agent.tracker.start([2]))[0], before)
    assert len(pickle.dumps(env.tracker)) < 200_000


def test_what_the_memory_cannot_read_is_refused():
    tracker = PredictiveA2C("MlpLstmPolicy", TIGER, previous_reward=True, **TINY).tracker
    state = tracker.start([2, 2])
    with pytest.raises(ValueError, match="a batch of observations"):
        tracker.start(2)
    with pytest.raises(ValueError, match="give rewards"):
        tracker.update(state, [0, 0], [1, 1])
    with pytest.raises(ValueError, match="1 actions for a state of 2"):
        tracker.update(state, [0], [1, 1], [0, 0])
    with pytest.raises(ValueError, match="outside the observation space"):
        tracker.update(state, [0, 0], [1, 3], [0, 0])
