import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

from agents import evaluate
from agents.core import evaluation
from agents.planning import OnlinePlanner, reference_returns, solve, tree
from pomdp_gym import GenerativePOMDP, Lookahead, POMDPEnv, make_model
from pomdp_gym.domains.rock_simulator import RockSample
from tests.simulators import Parity


class Doors(GenerativePOMDP):
    """Tiger, until a door is opened: listen (0), or say on which side it is (1, 2)."""

    n_actions, observation_space = 3, gym.spaces.Discrete(3)

    def sample_start(self, rng):
        return int(rng.random() < 0.5), 2

    def sample_step(self, side, action, rng):
        if action == 0:
            return side, self.hear(side, rng), -1, False
        return side, self.hear(0, rng), 10 if action - 1 == side else -100, True

    def hear(self, side, rng):
        return side if rng.random() < 0.85 else 1 - side


class NoisyDoors(Doors):
    observation_space = gym.spaces.Box(-20, 20, (1,))

    def sample_start(self, rng):
        return int(rng.random() < 0.5), [0.0]

    def hear(self, side, rng):
        return [rng.normal(2 * side - 1)]

    def likelihood(self, action, side, observation):
        return np.exp(-0.5 * (observation[0] - (2 * side - 1)) ** 2)


def after(planner, observations):
    """The action that follows these observations, had the agent listened."""
    state = None
    for observation in observations:
        action, state = planner.predict(observation, state)
        state = state._replace(actions=np.array([0]))
    return action


@pytest.mark.parametrize(
    ("model", "observations", "action"),
    [
        (Doors(), [2, 0], 0),
        (Doors(), [2, 0, 0, 0], 1),
        (Doors(), [2, 1, 0, 1, 1, 1], 2),
        (NoisyDoors(), [[0.0], [0.3]], 0),
        (NoisyDoors(), [[0.0], [-1.5], [-2.0]], 1),
    ],
)
def test_a_plain_simulator_listens_until_it_is_sure(model, observations, action):
    assert after(OnlinePlanner(model, 200), observations) == action


class Secret(GenerativePOMDP):
    """Each step shows one digit of a number below 1,000."""

    n_actions, observation_space = 1, gym.spaces.Discrete(11)

    def sample_start(self, rng):
        return (int(rng.integers(1000)), 0), 10

    def sample_step(self, state, action, rng):
        number, time = state
        return (number, time + 1), number // 10 ** (time % 3) % 10, 0, False


def test_the_same_seed_gives_the_same_actions():
    env, planner = TimeLimit(POMDPEnv(NoisyDoors()), 8), OnlinePlanner(NoisyDoors(), 10, particles=30)
    first, again = (evaluate(planner, env, 15).returns for _ in "12")
    other = evaluate(OnlinePlanner(NoisyDoors(), 10, seed=1, particles=30), env, 15).returns
    assert first.tolist() == again.tolist() != other.tolist()


def test_masks_are_obeyed_at_the_root_and_in_the_tree():
    class Bait(GenerativePOMDP):
        """Action 1 pays at once. Action 0 leads to where it would pay far more, if it were allowed."""

        n_actions, observation_space = 2, gym.spaces.Discrete(1)

        def sample_start(self, rng):
            return 0, 0

        def sample_step(self, state, action, rng):
            return 1, 0, action * (1 + 100 * state), bool(action or state)

        def action_mask(self, state):
            return [True, state == 0]

    planner = OnlinePlanner(Bait(), 20)
    assert planner.predict([0, 0], action_masks=[[True, True], [True, False]])[0].tolist() == [1, 0]


def test_a_rollout_policy_shows_what_lies_beyond_the_tree():
    class Lock(GenerativePOMDP):
        """Twelve right digits pay 10. A wrong one ends the episode, and pays 1."""

        n_actions, observation_space = 3, gym.spaces.Discrete(1)

        def sample_start(self, rng):
            return 0, 0

        def sample_step(self, done, action, rng):
            return (done + 1, 0, 10 * (done == 11), done == 11) if action == done % 3 else (done, 0, 1, True)

    class KnownLock(Lock):
        def rollout_action(self, done, rng):
            return done % 3

    returns = [evaluate(OnlinePlanner(m, 3, particles=5), POMDPEnv(m), 1).mean for m in (Lock(), KnownLock())]
    assert returns == pytest.approx([1, 10 * 0.95**11])


@pytest.mark.parametrize(("discount", "action"), [(0.85, 0), (0.9, 1)])
def test_a_late_reward_beyond_the_tree_is_discounted(discount, action):
    class Wait(GenerativePOMDP):
        """Take 2 now, or 10 after 12 steps: 10 × 0.85¹² is 1.4, and 10 × 0.9¹² is 2.8."""

        n_actions, observation_space = 2, gym.spaces.Discrete(1)

        def sample_start(self, rng):
            return 0, 0

        def sample_step(self, time, action, rng):
            if time == action == 0:
                return time, 0, 2, True
            return time + 1, 0, 10 * (time == 12), time == 12

    Wait.discount = discount
    assert OnlinePlanner(Wait(), 1, particles=2).predict(0)[0] == action


def test_an_exact_tracker_is_used_and_a_subclass_s_own_steps_are_not_skipped():
    class Worthless(RockSample):
        def sample_steps(self, states, actions, rng):
            states, seen, rewards, ended = super().sample_steps(states, actions, rng)
            return states, seen, np.where(ended, rewards, 0), ended

    for kind, first in ((RockSample, "check-0"), (Worthless, "east")):
        planner = OnlinePlanner(model := kind(2, [(0, 1)], 20, 0, False), 100, particles=50)
        assert planner.tracker is model.tracker
        assert model.action_names[planner.predict(3)[0]] == first


def test_the_search_of_rock_sample_s_simulator_finds_the_optimum_of_its_table():
    settings = {"size": 4, "rocks": 3, "half_efficiency_distance": 3}
    best = solve(make_model("RockSample", **settings), iterations=300)
    planner = OnlinePlanner(make_model("RockSample", **settings, table=False), 100)
    result = evaluate(planner, gym.make("POMDP/RockSample-v0", **settings), 200)
    assert result.mean == pytest.approx(best.lower, abs=3 * result.stderr)
    assert planner.model.lookahead(planner.tracker.start([3])[0], None).lower[0] <= best.upper / 0.95


def test_battleship_is_played_well():
    with pytest.warns(UserWarning, match="Battleship has no table, so solve returns an OnlinePlanner"):
        planner = solve(make_model("Battleship"))
    assert evaluate(planner, "POMDP/Battleship-v0", 8).mean > 45


def test_references_without_a_table_are_known_or_sampled():
    known = reference_returns(Parity(), None)
    assert (known.random, known.blind, known.planner, known.planner_name) == (3, 3.5, 6, "known optimum")
    sampled = reference_returns(Doors(), 2, iterations=10, episodes=10)
    assert (sampled.blind, sampled.planner, sampled.planner_name) == pytest.approx((-1.95, -1.95, "online"))


class Changes(Doors):
    def sample_start(self, rng):
        return [0], 2

    def sample_step(self, state, action, rng):
        state[0] += 1
        return state, 0, 0, False


class LateNaN(Secret):
    def sample_step(self, state, action, rng):
        return (0, state[1] + 1), 0, np.nan if state[1] > 150 else 0, False


class Raises(Doors):
    def hear(self, side, rng):
        raise KeyError("mine")


class NaNLookahead(Parity):
    def lookahead(self, belief, rng):
        return Lookahead([0, 0], [0], [1], [belief], [np.nan], [1])


class NoLikelihood(NoisyDoors):
    likelihood = GenerativePOMDP.likelihood


class NaNLikelihood(NoisyDoors):
    def likelihood(self, action, side, observation):
        return np.nan


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Changes(), "changed the state that it was given"),
        (LateNaN(), "returned the reward nan"),
        (Raises(), r"mine'\nRaises was asked for action \d in the state"),
        (NaNLookahead(), "lookahead should return finite numbers"),
        (NoLikelihood(), "give it a method likelihood"),
        (NaNLikelihood(), "one finite number"),
    ],
)
def test_a_faulty_simulator_gets_a_clear_error(model, message):
    with pytest.raises((ValueError, KeyError), match=message):
        evaluate(OnlinePlanner(model, 10, depth=200), POMDPEnv(model), 1, horizon=200)


def test_a_simulator_that_never_ends_needs_a_horizon(monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_UNLIMITED_STEPS", 100)
    with pytest.raises(ValueError, match="ended no episode in 100 steps of random play"):
        evaluate(OnlinePlanner(Secret()), POMDPEnv(Secret()))


@pytest.mark.parametrize("model", [make_model("Tiger"), NoisyDoors()])
def test_the_tree_stays_within_its_memory(model, monkeypatch):
    monkeypatch.setattr(tree, "MAX_BYTES", 10**6)
    planner, seen = OnlinePlanner(model, 10**7), POMDPEnv(model).reset()[0]
    OnlinePlanner(model, 10).predict(seen)  # compiles
    tracemalloc.start()
    planner.predict(seen)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 10**6
