import math

import pytest

from agents.planning import ReferenceReturns, blind_return, random_return, reference_returns
from pomdp_gym import POMDP, Outcome, load_pomdp, make_model
from tests.small_models import tiger_model


@pytest.mark.parametrize(
    ("name", "known"), [("Hallway", 0.0414), ("Hallway2", 0.0256), ("Shopping", -24.765)]
)
def test_the_random_return_over_50_steps(name, known):
    assert random_return(make_model(name), 50) == pytest.approx(known, rel=2e-5, abs=5e-5)


def test_the_random_return_sees_endings_horizons_and_discounts():
    outcomes = [Outcome(0, 0, 0.5, 1.0), Outcome(0, 0, 0.5, 1.0, restart=True)]
    model = POMDP.from_rules(lambda s, a: outcomes, states=1, actions=2, observations=1, discount=0.8)
    assert random_return(model, None) == pytest.approx(1 / (1 - 0.8))
    assert random_return(model.episodic(), None) == pytest.approx(1 / (1 - 0.4))
    assert random_return(model.episodic(), 3, discount=1) == pytest.approx(1.75)


def test_the_scale_on_shopping_is_reproducible_and_ends_at_query_walk_buy():
    first, again = (reference_returns(make_model("Shopping"), 50, iterations=5, episodes=2000) for _ in "12")
    assert first == again
    assert first.planner == pytest.approx(39.298, abs=4 * first.planner_stderr)
    assert [first.score(first.random), first.score(first.planner)] == [0, 1]
    assert first.score(-18.461) == pytest.approx((24.765 - 18.461) / (24.765 + 39.298), abs=0.001)


def test_without_a_horizon_the_scale_ends_at_the_value():
    reference = reference_returns(make_model("CheeseMaze"), None, iterations=10, episodes=1000)
    assert reference.planner == pytest.approx(3.486, abs=4 * reference.planner_stderr)


def test_there_is_no_scale_when_the_planner_is_no_better_than_random():
    assert math.isnan(ReferenceReturns(1.0, 1.0, 0.0).score(1.0))
    assert math.isnan(ReferenceReturns(1.0, 1.01, 0.01).score(1.0))


@pytest.mark.parametrize(("horizon", "discount"), [(0, None), (10**9, 1), (None, 1), (5, -0.1)])
def test_bad_arguments_are_named(horizon, discount):
    with pytest.raises(ValueError, match="horizon"):
        random_return(tiger_model(), horizon, discount)


def test_the_best_blind_policy_on_tiger_always_listens():
    assert blind_return(tiger_model(), 100) == pytest.approx(-(1 - 0.95**100) / 0.05)
    assert blind_return(tiger_model(), None) == pytest.approx(-20)
    assert blind_return(tiger_model(), 7, discount=1) == pytest.approx(-7)


def test_the_random_policy_can_be_the_best_blind_one():
    assert blind_return(make_model("TMaze"), 50) == random_return(make_model("TMaze"), 50) > 0


def test_solved_is_most_of_the_way_from_blind_to_planner_and_score_keeps_its_meaning():
    reference = ReferenceReturns(-100.0, 20.0, 0.1, blind=-20.0)
    assert [reference.score(-20), reference.blind_score(-20), reference.solved_mark()] == [2 / 3, 0, 18]
    assert ReferenceReturns(-100.0, 20.0, 0.1).solved_mark() == 14
    assert math.isnan(ReferenceReturns(-100.0, 20.0, 0.1, blind=19.9).solved_mark())


def test_doing_nothing_scores_nothing_where_random_actions_are_costly(pomdp_files):
    reference = reference_returns(load_pomdp(pomdp_files / "mit.pomdp"), 100, iterations=5, episodes=200)
    assert reference.score(0) > 0.9
    assert reference.blind_score(0) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("arguments", [{"episodes": 10**9}, {"iterations": 10**9}, {"discount": 1 - 1e-12}])
def test_counts_past_their_limits_are_refused(arguments):
    with pytest.raises(ValueError, match="limit is 10,000,000"):
        reference_returns(tiger_model(), None, **arguments)
