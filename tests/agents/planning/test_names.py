from dataclasses import replace
from functools import cache

import gymnasium as gym
import numpy as np
import pytest

from agents import TrackerObservation, evaluate
from agents.planning import load_policy, policy_graph, save_policy, solve
from pomdp_gym import POMDP, Outcome, POMDPEnv, make_model
from pomdp_gym.wrappers import BeliefObservation, StateObservation
from tests.small_models import outcomes_from

TIGER = make_model("Tiger")
POLICIES = {"plan": lambda plan: plan, "graph": policy_graph}


def reordered(model, actions, observations, /, **changes):
    """The model with only these of its actions and observations, in this order."""

    def rules(state, action):
        for after, seen, p, reward, ends in outcomes_from(model, state, actions[action]):
            yield Outcome(after, observations.index(seen), p, reward, terminal=bool(ends))

    arguments = {
        "states": model.state_names,
        "actions": [model.action_names[a] for a in actions],
        "observations": [model.observation_names[o] for o in observations],
    }
    return POMDP.from_rules(rules, start=model.start, discount=model.discount, **arguments | changes)


@cache
def shuffled_plan():
    return solve(reordered(TIGER, [2, 0, 1], [1, 0]), iterations=10)


def returns(agent, env="POMDP/Tiger-v0"):
    return evaluate(agent, env, 20, horizon=30).returns.tolist()


@cache
def right_returns():
    return returns(solve(TIGER, iterations=10))


@pytest.mark.parametrize("kind", POLICIES)
def test_another_order_plays_the_same_episodes(kind):
    assert returns(POLICIES[kind](shuffled_plan())) == right_returns()


@pytest.mark.parametrize("kind", POLICIES)
def test_a_model_that_lacks_an_action_and_names_its_first_observation(kind):
    maze = make_model("TMaze")
    names = [*maze.observation_names[::-1], "start"]
    first = np.tile([1e-7] * 5 + [1 - 5e-7], (maze.n_states, 1))
    fitted = reordered(maze, [2, 1, 0], [4, 3, 2, 1, 0], observations=names, initial_observation=first)
    policy = POLICIES[kind](solve(fitted, iterations=10))
    assert returns(policy, "POMDP/TMaze-v0") == pytest.approx([4 * 0.9**7] * 20)


def test_names_that_are_numbers_are_the_envs_numbers():
    numbered = reordered(TIGER, [2, 0, 1], [1, 0], actions=["2", "0", "1"], observations=["1", "0"])
    assert returns(solve(numbered, iterations=10)) == right_returns()


def test_an_exact_value_and_beliefs_are_matched_too():
    assert policy_graph(shuffled_plan()).value(TIGER) == pytest.approx(19.3714, abs=1e-4)
    assert returns(shuffled_plan(), BeliefObservation(gym.make("POMDP/Tiger-v0"))) == right_returns()


def test_a_tracker_is_matched_with_its_env():
    tracked = TrackerObservation(POMDPEnv(TIGER), shuffled_plan().tracker)
    exact = BeliefObservation(POMDPEnv(TIGER))
    np.testing.assert_allclose(tracked.reset(seed=0)[0], exact.reset(seed=0)[0])
    for action in [0, 0, 1, 0, 2, 0]:
        np.testing.assert_allclose(tracked.step(action)[0], exact.step(action)[0], atol=1e-7)
    tracker = tracked.tracker
    forecast = tracker.forecast(tracker.update(tracker.start([2]), [0], [0]), [0])
    np.testing.assert_allclose(forecast.observations, [[0.745, 0.255, 0]])
    assert forecast.rewards == pytest.approx([-1])


class Outside(gym.Env):
    """Tiger as another project would write it, with no model to find."""

    def __init__(self):
        inner = POMDPEnv(TIGER)
        self.observation_space, self.action_space = inner.observation_space, inner.action_space
        self.reset, self.step = inner.reset, inner.step


def test_an_env_without_a_model_may_have_names():
    named = Outside()
    named.action_names, named.observation_names = TIGER.action_names, TIGER.observation_names
    assert returns(shuffled_plan(), named) == returns(solve(TIGER, iterations=10), Outside())


def test_what_cannot_be_matched_is_refused():
    tiger, plan = gym.make("POMDP/Tiger-v0"), shuffled_plan()
    for env, message in [
        (POMDPEnv(replace(TIGER, action_names=("wait", "open-left", "open-right"))), "the action 'listen'"),
        (POMDPEnv(replace(TIGER, observation_names=("left", "right"))), "the observation 'hear-right'"),
        (StateObservation(tiger), "shows the state"),
        (BeliefObservation(POMDPEnv(replace(TIGER, state_names=("a", "b")))), "other states"),
        (gym.wrappers.TransformAction(tiger, lambda action: (action + 2) % 3, None), "TransformAction may"),
    ]:
        with pytest.raises(ValueError, match=message):
            returns(plan, env)


def test_an_observation_that_the_model_lacks_is_refused_when_it_occurs():
    deaf = POMDP.from_rules(
        lambda s, a: [Outcome(0, 0, 1)], states=1, actions=["listen"], observations=["hear-left"]
    )
    for policy in (plan := solve(deaf, iterations=1), policy_graph(plan)):
        with pytest.raises(ValueError, match="showed observation 1"):
            returns(policy)
    with pytest.raises(ValueError, match="lacks the observation 'hear-right'"):
        policy_graph(plan).value(TIGER)


@pytest.mark.parametrize(("kind", "name"), [("plan", "a.alpha"), ("graph", "a.pg")])
def test_a_file_is_read_only_with_the_names_that_it_was_saved_for(tmp_path, kind, name):
    save_policy(POLICIES[kind](shuffled_plan()), tmp_path / name)
    assert returns(load_policy(tmp_path / name, shuffled_plan().model)) == right_returns()
    with pytest.raises(ValueError, match="another order"):
        load_policy(tmp_path / name, TIGER)
