import pickle

import gymnasium as gym
import numpy as np
import pytest

from agents.core.envs import for_evaluation
from agents.core.evaluation import evaluate
from agents.planning import solve
from pomdp_gym import POMDPEnv
from pomdp_gym.wrappers import BeliefObservation
from tests.small_models import enumerated_belief, tangled_model, tiger_model

LISTEN, OPEN_RIGHT, NOTHING_YET = 0, 2, 2


@pytest.fixture(scope="module")
def plan():
    return solve(tiger_model(), iterations=10)


def test_the_tiger_policy_opens_after_two_more_growls_from_one_side(plan):
    state, actions = None, []
    for observation in [NOTHING_YET, 0, 1, 0, 0]:
        action, state = pickle.loads(pickle.dumps(plan)).predict(observation, state)
        actions.append(action.tolist())
    assert actions == [LISTEN] * 4 + [OPEN_RIGHT]


def test_a_batch_restarts_only_where_told_and_a_state_can_be_used_twice(plan):
    _, state = plan.predict(np.array([0, 0]), plan.predict(np.array([NOTHING_YET] * 2))[1])
    for _ in range(2):
        actions, _ = plan.predict(np.array([0, NOTHING_YET]), state, np.array([False, True]))
        assert actions.tolist() == [OPEN_RIGHT, LISTEN]


@pytest.mark.parametrize("seed", range(6))
def test_the_belief_follows_overridden_actions_and_agrees_with_enumeration(seed):
    model = tangled_model(seed, observed_start=seed % 2, episodic=True)
    plan, env = solve(model, iterations=1), POMDPEnv(model)
    first, steps = env.reset(seed=seed)[0], []
    _, memory = plan.predict(first)
    for action in [0, 1, 1, 0]:
        belief = memory.beliefs[0]
        np.testing.assert_allclose(belief, enumerated_belief(model, first, steps), atol=1e-12)
        observation, _, terminated, _, _ = env.step(action)
        if terminated:
            break
        steps.append((action, observation, False))
        _, memory = plan.predict(observation, memory._replace(actions=action))


def test_beliefs_from_the_wrapper_give_the_same_episodes(plan):
    env = gym.make("POMDP/Tiger-v0")
    assert evaluate(plan, BeliefObservation(env), 50).mean == evaluate(plan, env, 50).mean


def test_misuse_is_named(plan):
    _, state = plan.predict(NOTHING_YET)
    for arguments, message in [
        ((0,), "the state that it returned"),
        ((NOTHING_YET, state), "episode_start"),
        ((7, state), "impossible"),
        (([0, 0], state), "for 2 observations"),
        ((0, state._replace(actions=3)), "state should be"),
        ((np.zeros((1, 8), int),), "own symbols, or beliefs"),
    ]:
        with pytest.raises(ValueError, match=message):
            plan.predict(*arguments)


def test_a_plan_waits_beside_longer_episodes():
    def make():
        return gym.wrappers.RecordEpisodeStatistics(gym.make("POMDP/Tiger-v0", episodic=True))

    plan = solve(make().unwrapped.model, iterations=10)
    result = evaluate(plan, for_evaluation(make), 500)
    assert result.mean == pytest.approx(plan.lower, abs=4 * result.stderr)
