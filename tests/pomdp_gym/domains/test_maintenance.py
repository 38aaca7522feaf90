import numpy as np
import pytest

from agents import evaluate
from agents.planning import ParticleBelief, solve
from agents.planning.baselines import BlindPolicy
from pomdp_gym import POMDPEnv, make_model


@pytest.mark.parametrize(("k", "published"), [(1, 222.23), (3, 1231.83), (4, 2039.27)])
def test_doing_nothing_costs_what_imprl_published(k, published):
    model = make_model("Maintenance", k=k)
    belief, cost = model.start, 0.0
    for time in range(20):
        cost -= 0.8**time * belief @ model.expected_reward[:, model.action_names.index("llll")]
        belief = belief @ model.transition_matrix(0)
    assert cost == pytest.approx(published, abs=0.01)


def test_the_bounds_overlap_those_that_imprl_published_for_sarsop():
    plan = solve(make_model("Maintenance", k=4), iterations=3)
    assert 727.4 < -plan.lower < 775 and -plan.upper < 755.5


def test_the_simulator_follows_the_table():
    table, simulator = (make_model("Maintenance", k=2, parts=3, table=form) for form in (True, False))
    n, rng = 50_000, np.random.default_rng(0)
    states, seen, rewards, _ = simulator.sample_steps(
        np.tile([1, 2, 0], (n, 1)), np.tile([2, 1, 0], (n, 1)), rng
    )
    state, action = table.state_names.index("wfs"), table.action_names.index("irl")
    assert set(rewards) == {-(5 + 30 + 4)} and table.expected_reward[state, action] == pytest.approx(-39)
    arrivals = np.bincount(states @ [9, 3, 1], minlength=27) / n
    assert arrivals == pytest.approx(table.transition_matrix(action).toarray()[state], abs=0.01)
    readings = np.bincount(seen @ [16, 4, 1], minlength=64) / n
    assert readings == pytest.approx(table.predict_observation(np.eye(27)[state], action), abs=0.01)
    assert readings[table.observation_names.index("wuu")] == pytest.approx(0.87 * 0.8 + 0.13 * 0.05, abs=0.01)


def test_light_dark_pays_for_stopping_near_the_origin_and_shows_the_position_at_the_light():
    model = make_model("LightDark")
    stopping = evaluate(BlindPolicy(env := POMDPEnv(model), 1), env, 5000, horizon=1)
    assert stopping.mean == pytest.approx(200 * (0.3694 - 0.1587) - 100, abs=4)  # Φ(-1/3) - Φ(-1)
    rng, position, tracker = np.random.default_rng(0), 2.3, ParticleBelief(model, 300)
    belief = tracker.start(np.zeros((1, 1)))
    for _ in range(9):
        position, seen, _, _ = model.sample_step(position, 2, rng)
        belief = tracker.update(belief, [2], seen[None])
    mean, deviation = tracker.features(belief)[0]
    assert mean == pytest.approx(11.3, abs=1) and deviation < 0.7
