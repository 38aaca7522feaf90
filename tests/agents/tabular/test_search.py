import gymnasium as gym
import numpy as np
import pytest

from agents.tabular import PASQL, BehaviorSearch, policy_value
from pomdp_gym.registration import make_model

CHAIN = "POMDP/PASQLChain-v0"


@pytest.mark.parametrize("seed", range(100, 105))
@pytest.mark.parametrize(("period", "optimum"), [(3, 7.479), (5, 8.810)])
def test_the_search_finds_the_optimum_that_a_uniform_behavior_misses(period, optimum, seed):
    model = make_model(CHAIN)
    uniform = PASQL(CHAIN, period, seed=seed).learn(10**6)
    assert policy_value(model, uniform.policy) == pytest.approx(4.022, abs=1e-3)
    search = BehaviorSearch(CHAIN, period, seed=seed)
    while search.best_score < optimum - 0.01 and search.num_timesteps < 2 * 10**8:
        search.learn(10**6)
    assert policy_value(model, search.policy) == pytest.approx(optimum, abs=1e-3)


class Counting(gym.Wrapper):
    """Counts steps, and hides the true state."""

    steps = 0

    def step(self, action):
        self.steps += 1
        return *self.env.step(action)[:4], {}


def test_the_search_needs_only_the_gym_api_and_counts_its_rollouts():
    env = Counting(gym.make("POMDP/PASQL-v0"))
    slow, fast = (BehaviorSearch(e, 2, seed=0, trial_steps=1000).learn(8000) for e in (env, env.env))
    assert env.steps == slow.num_timesteps == 8000
    assert slow.scores == pytest.approx(fast.scores)
    assert np.allclose(slow.q, fast.q)
    assert slow.diagnose()["search/best_return"] == max(slow.scores)
