import json
from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest
import torch

from agents import InformedQ, evaluate
from agents.experiments.cli import main
from agents.informed.behavior import neighbors
from agents.informed.muon import orthogonalized
from agents.planning.simulation import Simulation
from pomdp_gym import BatchedPOMDP, POMDPEnv, make_model
from pomdp_gym.actions import ActionList
from tests.simulators import Walk, Workshop

SMALL = {"seed": 0, "filter_size": 16, "q_size": 32}


class Probe(BatchedPOMDP):
    """Pay for readings of a hidden bit, which are right 4 times in 5, and then name it."""

    n_actions, observation_space, discount = 3, gym.spaces.Discrete(3), 1.0

    def __init__(self, unit=1.0):
        self.unit = unit

    def sample_starts(self, n, rng):
        return rng.integers(2, size=n), np.full(n, 2)

    def sample_steps(self, bits, actions, rng):
        rewards = np.where(actions == 2, -0.15, np.where(actions == bits, 1, -1))
        return bits, bits ^ (rng.random(len(bits)) < 0.2), self.unit * rewards, actions < 2


class Lock(BatchedPOMDP):
    """Only six right digits in a row pay, which random play finds once in 46,656 episodes."""

    n_actions, observation_space, discount = 6, gym.spaces.Discrete(7), 0.9
    code = np.array([3, 0, 5, 1, 4, 2])

    def sample_starts(self, n, rng):
        return np.zeros((2, n), int)

    def sample_steps(self, done, actions, rng):
        right = actions == self.code[done % 6]
        return (done + 1) % 6, done + 1, right & (done == 5), ~right | (done == 5)


class Code:
    def start(self, done):
        return Lock.code[done % 6]

    def step(self, action, done, reward):
        return self.start(done)


@pytest.fixture(scope="module")
def workshop():
    env = gym.wrappers.TimeLimit(POMDPEnv(Workshop()), 6)
    return InformedQ(env, **SMALL).learn(1), env


def test_it_learns_the_posterior_and_buys_information_in_a_tiny_unit():
    unit = 1e-4
    env = gym.wrappers.TimeLimit(POMDPEnv(Probe(unit)), 4)
    agent = InformedQ(env, **SMALL).learn(15_000)
    # One reading earns 0.6 - 0.15. The best of three earns only 0.792 - 0.15 × 2.32, and none 0.
    result = evaluate(agent, env, 4000)
    assert result.mean / unit > 0.444 - 3 * result.stderr / unit
    last = agent.curve[-1]
    assert last.mean == pytest.approx(result.mean, abs=4 * last.stderr)
    state = agent.tracker.update(agent.tracker.start([2, 2]), [2, 2], [0, 1])
    assert agent.tracker.features(state) == pytest.approx(np.array([[0.8, 0.2], [0.2, 0.8]]), abs=0.05)


def test_a_rule_shows_it_a_reward_that_it_would_not_find():
    agent = InformedQ(Lock(), seed=0).learn(8000, rule=Code)  # smaller networks find it on only some seeds
    assert evaluate(agent, POMDPEnv(Lock()), 2, horizon=9).mean == pytest.approx(0.9**5)


def test_it_goes_back_to_a_checkpoint_that_was_clearly_better():
    def spoil(share):
        if share > 0.6:  # from here on it learns from trials that pay the opposite
            agent._task.simulation.retries = Simulation(Probe(-100)).retries

    env = gym.wrappers.TimeLimit(POMDPEnv(Probe()), 4)
    agent = InformedQ(env, **SMALL)
    agent.learn(6000, progress=spoil)
    assert agent.curve[-1].mean < 0.1
    assert evaluate(agent, env).mean > 0.3


def test_a_seed_repeats_and_a_file_holds_the_agent(workshop, tmp_path):
    agent, env = workshop
    agent.save(path := tmp_path / "agent")
    twin, other = (InformedQ(env, **SMALL | {"seed": seed}).learn(1) for seed in (0, 1))
    own, *same, different = (
        evaluate(each, env, 30).mean for each in (agent, InformedQ.load(path), twin, other)
    )
    assert same == [own, own]
    assert different != own
    assert InformedQ.load(path, env).learn(1).num_timesteps > agent.num_timesteps
    with pytest.raises(ValueError, match="without an env"):
        InformedQ.load(path).learn(1)
    with pytest.raises(ValueError, match="was saved with"):
        InformedQ.load(path, Walk())


@torch.no_grad()
def test_branches_are_steps_and_new_units_keep_the_values(workshop):
    networks = deepcopy(workshop[0].networks)
    actions, seen, memory = torch.randint(2, (6, 2)), torch.randn(6, 2).round(), torch.randn(2, 2, 16)
    beliefs, _ = networks.filter.step(actions, seen, memory.repeat_interleave(3, dim=0))
    assert torch.allclose(networks.filter.branches(actions, seen, memory), beliefs, atol=1e-4)
    q, times = networks.q, torch.arange(6)
    values, advantages = q.values(q(beliefs, times), 0 * times), q.preferences(beliefs, times)
    q.rescale(5.0, 30.0, 0.01)
    assert torch.allclose(q.values(q(beliefs, times), 0 * times), values, atol=1e-4)
    assert torch.allclose(
        q.advantages(q(beliefs, times), torch.arange(6).expand(6, 6)), advantages, atol=1e-4
    )


def test_orthogonalizing_keeps_the_singular_vectors_and_evens_out_the_values():
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=(9, 3)), full_matrices=False)
    middle = left.T @ orthogonalized(torch.tensor(left * [30, 8, 1] @ right)).numpy() @ right.T
    assert middle == pytest.approx(np.eye(3), abs=0.35)


def test_neighbors_differ_in_exactly_one_part():
    actions = ActionList(gym.spaces.MultiDiscrete([2, 3, 4]))
    found = set(neighbors(actions, np.full(500, 17), np.random.default_rng(0)))
    assert found == set(np.flatnonzero((actions.values != actions.values[17]).sum(axis=1) == 1))


class Mutating(Walk):
    def sample_step(self, state, action, rng):
        state["at"] += 1
        return state, [0.0], 0, False


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: InformedQ("CartPole-v1"), "needs a simulator"),
        (lambda: InformedQ(gym.wrappers.TransformReward(POMDPEnv(Walk()), abs)), "no wrapper"),
        (lambda: InformedQ(Mutating()), "changed the state"),
        (lambda: InformedQ(make_model("RockSample", size=6, rocks=6)), "table=False"),
        (lambda: InformedQ(Probe(), tried=3), "tried_actions"),
        (lambda: InformedQ(Probe()).learn(), "number of steps"),
        (lambda: InformedQ(Probe()).predict(3), "not in Discrete"),
    ],
)
def test_misuse_is_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_a_run_is_marked_as_having_read_the_state(tmp_path):
    words = "train --env Tiger --algo informed-q --steps 200 --episodes 4 --evaluations 1 --q-size 8 --out"
    assert main([*words.split(), str(tmp_path)]) == 0
    (summary,) = tmp_path.rglob("summary.json")
    assert json.loads(summary.read_text())["privileged"]
    assert main(["evaluate", str(summary.parent), "--episodes", "4"]) == 0
