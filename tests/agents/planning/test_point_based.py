import numpy as np
import pytest

from agents.planning import solve
from agents.planning.point_based import DenseModel, plan_along
from pomdp_gym import POMDP


def planned_value(transition, observation, reward, discount, evidence=None):
    """At the uniform belief, for T [A, S, S'], O [A, S', O] and R [S, A]."""
    tables = (
        np.ascontiguousarray(t, np.float32) for t in (transition, observation.transpose(0, 2, 1), reward.T)
    )
    rng, (n_actions, n_states, _) = np.random.default_rng(0), observation.shape
    start = np.full(n_states, 1 / n_states, np.float32)
    walks = [np.vstack([start, rng.dirichlet([0.5] * n_states, 10)]).astype(np.float32) for _ in range(20)]
    evidence = np.ones((n_actions, 1, n_states)) if evidence is None else evidence
    model = DenseModel(*tables, discount, evidence.astype(np.float32))
    return (start @ plan_along(model, walks, 30, rng).vectors).max()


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


def test_evidence_on_the_state_that_was_left_is_worth_a_sensor_where_the_state_stays():
    reset, heard = np.full((2, 2), 0.5), np.array([[0.85, 0.15], [0.15, 0.85]])
    transition, reward = np.array([np.eye(2), reset, reset]), np.array([[-1, -100, 10], [-1, 10, -100]])
    value = planned_value(transition, np.ones((3, 2, 2)), reward, 0.95, np.array([heard, reset, reset]))
    assert value == pytest.approx(19.37, abs=0.2)  # Tiger again
