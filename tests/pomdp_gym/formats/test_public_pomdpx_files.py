import numpy as np
import pytest

from agents.planning import solve
from pomdp_gym import load_pomdp, make_model
from tests.fingerprints import dense, mdp_return, published, random_return


def assert_has_returns(model, expected):
    assert random_return(model, 20) == pytest.approx(expected["uniform_return_20"], abs=1e-4)
    assert mdp_return(model, 20) == pytest.approx(expected["mdp_return_20"], abs=1e-4)


def test_every_valid_file_gives_the_returns_and_the_bounds_that_sarsop_gives(pomdpx_files, subtests):
    valid = {name: e for name, e in published(pomdpx_files).items() if "invalid" not in e}
    assert len(valid) == len(list(pomdpx_files.glob("*.pomdpx"))) - 2
    for name, expected in valid.items():
        with subtests.test(name):
            model = load_pomdp(pomdpx_files / name)
            for size in ("n_states", "n_actions", "discount"):
                assert getattr(model, size) == expected[size]
            assert_has_returns(model, expected)
            lower, upper = expected["value_bounds"]
            tight = upper - lower < 0.01 * abs(lower)
            plan, rounding = solve(model, iterations=20 if tight else 1), 1e-5 * abs(lower)
            assert plan.lower <= upper + rounding and plan.upper >= lower - rounding
            assert not tight or plan.lower == pytest.approx(lower, rel=0.01)


@pytest.mark.parametrize(
    ("name", "twin"), [("tiger", "tiger_95"), ("tiger_julia", "tiger_95"), ("hallway", "hallway")]
)
def test_a_file_equals_its_pomdp_twin(pomdpx_files, pomdp_files, name, twin):
    model, other = load_pomdp(pomdpx_files / f"{name}.pomdpx"), load_pomdp(pomdp_files / f"{twin}.pomdp")
    assert model.discount == other.discount
    # hallway.pomdp pays on arrival in the goal, and hallway.pomdpx pays the expectation of that.
    for table in (lambda m: dense(m)[0], lambda m: m.expected_reward, lambda m: m.start):
        np.testing.assert_allclose(table(model), table(other), rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("bad_numvalue", "'num_state_0'.*'NumValue'"), ("bad_self_parent", "'flag_1'.*itself")],
)
def test_an_invalid_file_is_refused_with_its_cause(pomdpx_files, name, cause):
    with pytest.raises(ValueError, match=rf"line \d+: .*{cause}"):
        load_pomdp(pomdpx_files / f"{name}.pomdpx")


def test_our_rock_sample_with_the_published_rules_has_the_published_returns(pomdpx_files):
    model = make_model("RockSample", illegal_cost=100, illegal_ends=True)
    assert_has_returns(model, published(pomdpx_files)["rocksample_7_8.pomdpx"])


def test_our_rock_sample_has_the_published_sensor(pomdpx_files):
    ours, theirs = make_model("RockSample"), load_pomdp(pomdpx_files / "rocksample_7_8.pomdpx")
    number = {name: state for state, name in enumerate(ours.state_names)}
    parts = (name.split("-") for name in theirs.state_names if not name.startswith("st"))
    twins = [number[f"x{cell[1]}y{cell[2]}-{''.join(q[0] for q in qualities)}"] for cell, *qualities in parts]
    says_good = np.array([name.endswith("ogood") for name in theirs.observation_names], float)
    for rock in range(8):
        found = ours.observation_matrix(ours.action_names.index(f"check-{rock}")) @ [0, 1, 0]
        wanted = theirs.observation_matrix(theirs.action_names.index(f"ac{rock}")) @ says_good
        np.testing.assert_allclose(found[twins], wanted[: len(twins)], atol=1e-6)
