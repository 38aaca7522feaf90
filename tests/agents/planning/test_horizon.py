from dataclasses import replace

import numpy as np
import pytest

from agents import evaluate
from agents.planning import OnlinePlanner, policy_graph, reference_returns, save_policy, solve
from pomdp_gym import POMDPEnv
from tests.small_models import tangled_model, tiger_model


def following(model, weights, action):
    """The expected reward, and the unnormalized belief after each observation."""
    of, joint = model.outcomes_of(action), np.zeros((model.n_observations, model.n_states))
    np.add.at(joint, (of.observation, of.next_state), weights[of.state] * of.probability * ~of.terminal)
    return (weights[of.state] * of.probability) @ of.reward, joint


def searched(model, weights, steps):
    def value(action):
        reward, joint = following(model, weights, action)
        return reward + model.discount * sum(searched(model, row, steps - 1) for row in joint)

    return max(map(value, range(model.n_actions))) if steps else 0.0


def played(agent, model, weights, seen, state, steps):
    """The exact return of a policy."""
    if not (steps and weights.any()):
        return 0.0
    action, state = agent.predict(seen, state)
    reward, joint = following(model, weights, int(action))
    later = (played(agent, model, row, seen, state, steps - 1) for seen, row in enumerate(joint))
    return reward + model.discount * sum(later)


@pytest.mark.parametrize("seed", range(6))
def test_both_planners_earn_what_exhaustive_search_does(seed):
    model = tangled_model(seed, observed_start=seed % 2, episodic=seed % 3, discount=(1, 0.8)[seed > 3])
    state, seen, probability = model.start_outcomes
    starts = {o: np.bincount(state, probability * (seen == o), model.n_states) for o in set(seen)}
    best, plan = sum(searched(model, weights, 4) for weights in starts.values()), solve(model, horizon=4)
    assert (plan.lower, plan.upper) == pytest.approx((best, best), abs=1e-8)
    for agent in (plan, OnlinePlanner(model, 10_000, horizon=4)):
        earned = sum(played(agent, model, weights, o, None, 4) for o, weights in starts.items())
        assert earned == pytest.approx(best, abs=1e-8)


def test_tiger_in_five_steps():
    model = tiger_model(0.99)
    plan, reference = solve(model, horizon=5), reference_returns(model, 5)
    assert plan.lower == reference.planner == pytest.approx(3.43, abs=0.005)
    assert reference.planner_name == "finite-horizon optimum"
    result = evaluate(plan, POMDPEnv(model), 20_000, horizon=5)
    assert result.mean == pytest.approx(plan.lower, abs=4 * result.stderr)
    assert (
        reference_returns(replace(model, discount=0.5), 50, iterations=3, episodes=9).planner_name
        == "offline"
    )


def test_episodes_of_a_batch_keep_their_own_time():
    plan = solve(tiger_model(1), horizon=3)  # it listens twice, and opens a door if it heard the same
    _, state = plan.predict([2, 2])
    _, state = plan.predict([0, 2], state, [False, True])
    assert plan.predict([0, 0], state, [False, False])[0].tolist() == [2, 0]


def test_what_cannot_hold_a_horizon_says_so(tmp_path):
    plan = solve(tiger_model(), horizon=2)
    for use in (policy_graph, lambda plan: save_policy(plan, tmp_path / "p.alpha")):
        with pytest.raises(ValueError, match="horizon"):
            use(plan)
    with pytest.raises(ValueError, match="the limit is 1,000"):
        solve(tiger_model(1), horizon=1001)
