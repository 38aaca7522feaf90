import itertools
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from agents.core.evaluation import evaluate
from agents.planning import lower_bound, search, solve, upper_bound
from pomdp_gym import POMDP, Outcome, POMDPEnv, load_pomdp, make_model
from tests.small_models import tangled_model, tiger_model

# SARSOP's values, each within 0.001.
SOLVED_FILES = {
    "tiger_95": 19.371,
    "cheese_95": 3.486,
    "4x3_95": 1.890,
    "loadunload": 4.563,
    "shuttle_95": 32.889,
    "paint_95": 3.294,
    "heavenhell": 8.641,
}


def solve_and_record(model, **arguments):
    """The plan, and the lower and upper bounds at every iteration."""
    history = []
    plan = solve(model, progress=lambda done, *bounds: history.append(bounds), **arguments)
    return plan, *np.transpose(history)


def expectimax(model, depth):
    """The best return over `depth` steps, from the whole tree of unnormalized beliefs."""
    of, shape = model.outcomes, (model.n_actions, model.n_observations)
    step = np.zeros((model.n_states, *shape, model.n_states))
    np.add.at(step, (of.state, of.action, of.observation, of.next_state), of.probability * ~of.terminal)

    def values(beliefs, depth):
        q = beliefs @ model.expected_reward
        if depth > 1:
            children = np.tensordot(beliefs, step, 1).reshape(-1, model.n_states)
            q += model.discount * values(children, depth - 1).reshape(-1, *shape).sum(axis=2)
        return q.max(axis=1)

    seen = model.initial_observation
    return values(model.start * (np.ones((1, 1)) if seen is None else seen.T), depth).sum()


def assert_brackets(model, known, iterations):
    plan, lowers, uppers = solve_and_record(model, iterations=iterations)
    assert plan.lower >= 0.995 * known
    assert lowers.max() <= known + 0.001
    assert uppers.min() >= known - 0.001


@pytest.mark.parametrize("name", SOLVED_FILES)
def test_the_bounds_bracket_the_solved_files(pomdp_files, name):
    assert_brackets(load_pomdp(pomdp_files / f"{name}.pomdp"), SOLVED_FILES[name], iterations=10)


@pytest.mark.parametrize(("name", "known"), [("Tiger", 19.371), ("CheeseMaze", 3.486), ("Shopping", 42.889)])
def test_the_bounds_bracket_the_solved_domains(name, known):
    assert_brackets(make_model(name), known, iterations=10)


@pytest.mark.parametrize("observed_start", [False, True])
@pytest.mark.parametrize("episodic", [False, True])
def test_the_bounds_close_on_the_value_of_a_full_tree_search(observed_start, episodic):
    for seed in range(8):
        model = tangled_model(seed, observed_start, episodic, discount=0.3)
        value, tail = expectimax(model, 7), 0.3**7 / 0.7 * np.abs(model.expected_reward).max()
        _, lowers, uppers = solve_and_record(model, iterations=60)
        assert lowers.max() - tail <= value <= uppers.min() + tail
        assert uppers[-1] - lowers[-1] < 0.001
        assert np.diff(lowers).min(initial=0) > -1e-9
        assert np.diff(uppers).max(initial=0) < 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_the_policy_earns_what_the_bounds_promise(seed):
    model = tangled_model(seed, observed_start=seed % 2, episodic=seed // 2)
    plan = solve(model, iterations=10)
    result = evaluate(plan, POMDPEnv(model), episodes=4000, horizon=80)
    assert plan.lower - 4 * result.stderr <= result.mean <= plan.upper + 4 * result.stderr


def test_hallway_passes_sarsops_lower_bound_and_the_policy_reaches_the_reference():
    plan = solve(make_model("Hallway"), iterations=25)
    result = evaluate(plan, "POMDP/Hallway-v0", episodes=2000)
    assert 0.994 < plan.lower < 1.206
    assert result.mean == pytest.approx(0.92, abs=4 * result.stderr)


def test_pruning_keeps_every_branch_of_a_large_store():
    result = evaluate(
        solve(model := make_model("Shopping", width=4, height=4), iterations=20),
        POMDPEnv(model),
        4000,
        horizon=50,
    )
    assert result.mean == pytest.approx(14.179, abs=4 * result.stderr)


def test_the_bounds_stay_valid_when_memory_runs_out(monkeypatch):
    monkeypatch.setattr(lower_bound, "MAX_ENTRIES", 16 * 8)
    monkeypatch.setattr(upper_bound, "MAX_ENTRIES", 20)
    monkeypatch.setattr(search, "MAX_PATH_ENTRIES", 100)
    plan = solve(make_model("Shopping"), iterations=5)
    assert plan.lower < 42.889 < plan.upper
    assert len(plan.actions) <= 8


def test_iterations_and_seed_decide_the_plan():
    first, again, other = (solve(make_model("Hallway"), iterations=1, seed=seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first.vectors, again.vectors)
    assert (first.lower, first.upper) == (again.lower, again.upper)
    assert first.lower != other.lower
    assert first.iterations == 1


@pytest.mark.parametrize("seconds", [1, 200, 2000])
def test_the_clock_stops_the_search_anywhere_with_valid_bounds(monkeypatch, seconds):
    solve(tiger_model(), iterations=1)
    ticks = itertools.count()
    monkeypatch.setattr(search, "time", SimpleNamespace(perf_counter=lambda: next(ticks)))
    plan = solve(tiger_model(), seconds=seconds)
    assert seconds < next(ticks) < seconds + 30
    assert plan.lower <= 19.372 <= plan.upper


@pytest.mark.parametrize(
    ("outcome", "discount", "value"),
    [
        (Outcome(0, 0, 1, 0.0), 0.9, 0),
        (Outcome(0, 0, 1, -2.0), 0.9, -20),
        (Outcome(0, 0, 1, 3.0), 0.0, 3),
        (Outcome(0, 0, 1, 3.0, terminal=True), 0.9, 3),
        (Outcome(0, 0, 1, -3.0, terminal=True), 0.9, -3),
        (Outcome(0, 0, 1, 1e-9), 0.999, 1e-6),
    ],
)
def test_degenerate_models_are_solved_at_once(outcome, discount, value):
    model = POMDP.from_rules(lambda s, a: [outcome], states=1, actions=1, observations=1, discount=discount)
    plan = solve(model, iterations=200)
    assert (plan.lower, plan.upper) == pytest.approx((value, value), rel=2e-5)
    assert plan.iterations < 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": tiger_model(discount=1)}, "discount below 1"),
        ({"model": "Tiger"}, "should be a POMDP"),
        ({"seconds": 0}, "seconds is 0"),
        ({"seconds": np.nan}, "seconds is nan"),
        ({"iterations": 0}, "iterations is 0"),
        ({"seconds": 10**400}, "10,000,000"),
        ({"iterations": 10**9}, "10,000,000"),
        ({"seed": -1}, "seed is -1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        solve(**{"model": tiger_model()} | arguments)


def with_a_ruinous_action(model, cost, states):
    """`model` with one more action: a copy of action 0 that costs `cost` more in `states`."""
    copy = model.outcomes_of(0)
    copy = copy._replace(
        action=copy.action + model.n_actions, reward=copy.reward - cost * np.isin(copy.state, states)
    )
    outcomes = type(copy)(*map(np.append, model.outcomes, copy))
    return replace(model, outcomes=outcomes, action_names=(*model.action_names, "ruin"))


def test_a_huge_penalty_does_not_end_the_search_on_tiger():
    plan = solve(with_a_ruinous_action(tiger_model(), 1e15, [0, 1]), iterations=50)
    assert plan.lower == pytest.approx(19.371, abs=0.002)
    assert plan.upper - plan.lower < 0.01


@pytest.mark.parametrize("seed", range(12))
def test_an_action_that_is_never_worth_taking_leaves_the_value_unchanged(seed):
    rng = np.random.default_rng(seed)
    model = tangled_model(seed, observed_start=seed % 2, episodic=seed % 3 == 0, discount=0.4)
    states = rng.choice(4, rng.integers(1, 5), replace=False)
    plain = solve(model, iterations=60)
    padded = solve(with_a_ruinous_action(model, 10.0 ** rng.integers(1, 30), states), iterations=60)
    assert (padded.lower, padded.upper) == pytest.approx((plain.lower, plain.upper), abs=2e-3)
