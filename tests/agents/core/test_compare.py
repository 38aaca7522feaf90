import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from scipy import stats
from stable_baselines3.common.vec_env import DummyVecEnv

from agents import compare, evaluate
from agents.planning import FiniteStateController
from pomdp_gym import BatchedPOMDP, GenerativePOMDP, POMDPEnv
from tests.simulators import ToldParity
from tests.small_models import RandomAgent, tiger_model


class ListenOnce:
    def start(self, observation):
        return 0

    def step(self, action, observation, reward):
        assert (reward == -1) == (action == 0)
        return 2 - observation if action == 0 else 0


def always(action):
    class Always:
        def start(self, observation):
            return action

        def step(self, taken, observation, reward):
            return action

    return Always


class Lottery(GenerativePOMDP):
    """Three steps pay large noise. Action 1 adds 1, and draws one more number."""

    n_actions, observation_space, discount = 2, gym.spaces.Discrete(1), 1.0

    def sample_start(self, rng):
        return 0, 0

    def sample_step(self, state, action, rng):
        return state + 1, 0, rng.normal(0, 100, 1 + action)[0] + action, state == 2


class BatchedLottery(BatchedPOMDP):
    n_actions, observation_space, discount = 2, gym.spaces.Discrete(1), 1.0

    def sample_starts(self, n, rng):
        return np.zeros(n, int), np.zeros(n, int)

    def sample_steps(self, states, actions, rng):
        noise = rng.normal(0, 100, len(states) + actions.sum())[: len(states)]
        return states + 1, 0 * states, noise + actions, states == 2


@pytest.mark.parametrize("rule", [ListenOnce, ListenOnce(), lambda: ListenOnce()])
def test_a_rule_plays_as_its_controller_does(rule):
    env, graph = (
        TimeLimit(POMDPEnv(tiger_model()), 9),
        FiniteStateController([0, 2, 1], [[1, 2], [0, 0], [0, 0]]),
    )
    np.testing.assert_array_equal(evaluate(rule, env, 50).returns, evaluate(graph, env, 50).returns)


def test_each_episode_has_a_new_rule():
    class Counting:
        steps = 0

        def start(self, observation):
            assert self.steps == 0
            return 0

        def step(self, *_):
            self.steps += 1
            return 0

    assert evaluate(Counting, gym.Wrapper(TimeLimit(POMDPEnv(tiger_model(1)), 3)), 4).mean == -3


@pytest.mark.parametrize("model", [Lottery, BatchedLottery])
@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper])
def test_shared_luck_cancels_although_the_policies_draw_different_amounts(model, wrap):
    result = compare(always(1), always(0), wrap(POMDPEnv(model())), 60)
    assert (result.low, result.difference, result.high) == pytest.approx((3, 3, 3))
    assert len(set(result.first.returns)) == 60
    assert result.first.returns.std() == pytest.approx(100 * 3**0.5, rel=0.3)


def test_another_projects_envs_begin_each_pair_alike():
    class SoonerOrLater(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.prize = self.np_random.random()
            return 0, {}

        def step(self, action):
            paid, self.prize = self.prize, 0
            return 0, paid, action == 1 or self.np_random.random() < 0.5, False, {}

    for env in (SoonerOrLater(), DummyVecEnv([SoonerOrLater] * 3)):
        result = compare(always(1), always(0), env, 12)
        assert result.low == result.high == 0 < result.first.stderr


def test_the_interval_is_that_of_a_paired_t_test():
    result = compare(ListenOnce, RandomAgent(3), "POMDP/Tiger-v0", 4)
    expected = stats.ttest_rel(result.first.returns, result.second.returns).confidence_interval()
    assert (result.low, result.high) == pytest.approx(expected)


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper, lambda env: DummyVecEnv([lambda: env])])
def test_a_forbidden_action_is_never_scored(wrap):
    class Obedient:
        def start(self, observation, action_masks):
            return action_masks.argmax()

        def step(self, action, observation, reward, action_masks):
            return action_masks.argmax()

    env = wrap(POMDPEnv(ToldParity()))
    for policy, name in [(RandomAgent(2), "RandomAgent"), (always(0), "Always")]:
        with pytest.raises(ValueError, match=f"forbid the action ., which {name} took"):
            evaluate(policy, env, 5)
    assert evaluate(Obedient, env, 5).mean == 6


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (always(3), "returned the action 3"),
        (always(0.5), "returned the action 0.5"),
        (always(None), "returned the action None"),
        (always("listen"), "should lie in Discrete"),
        (lambda observation: 0, "made without arguments"),
        (object(), "is no rule"),
    ],
)
def test_a_bad_rule_is_named(policy, message):
    with pytest.raises(ValueError, match=message):
        compare(ListenOnce, policy, "POMDP/Tiger-v0", 2)
