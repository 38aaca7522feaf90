import numpy as np
import pytest

from agents.planning import solve
from agents.planning.point_based import DenseModel, Walk, plan_along
from pomdp_gym import POMDP


def planned_value(transition, observation, reward, discount):
    """At the uniform belief, for T [A, S, S'], O [A, S', O] and R [S, A]."""
    tables = (
        np.ascontiguousarray(t, np.float32) for t in (transition, observation.transpose(0, 2, 1), reward.T)
    )
    rng, (n_actions, n_states, n_observations) = np.random.default_rng(0), observation.shape
    start = np.full(n_states, 1 / n_states, np.float32)
    walks = [
        Walk(start, rng.integers(n_actions, size=30), rng.integers(n_observations, size=30))
        for _ in range(20)
    ]
    return (start @ plan_along(DenseModel(*tables, discount), walks, 30, rng).vectors).max()


def test_tiger_has_its_published_value():
    reset, heard = np.full((2, 2), 0.5), np.array([[0.85, 0.15], [0.15, 0.85]])
    reward = np.array([[-1, -100, 10], [-1, 10, -100]])
    value = planned_value(np.array([np.eye(2), reset, reset]), np.array([heard, reset, reset]), reward, 0.95)
    assert value == pytest.approx(19.37, abs=0.2)


@pytest.mark.parametrize("seed", range(3))
def test_it_agrees_with_the_sparse_planner_and_an_ending_acts_as_a_discount(seed):
    rng = np.random.default_rng(seed)
    transition, observation = rng.dirichlet([0.2] * 6, (3, 6)), rng.dirichlet([0.3] * 4, (3, 6))
    reward = rng.normal(size=(6, 3))
    best = solve(POMDP.from_arrays(transition, observation, reward, discount=0.72), iterations=30).lower
    assert planned_value(transition, 0.8 * observation, reward, 0.9) == pytest.approx(best, abs=0.02)
