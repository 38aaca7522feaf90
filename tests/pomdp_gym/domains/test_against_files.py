import numpy as np
import pytest

from pomdp_gym import load_pomdp, make_model
from tests.fingerprints import assert_has_figures, assert_same_model, published


@pytest.mark.parametrize(
    ("name", "kwargs", "file"),
    [
        ("Hallway", {}, "hallway"),
        ("Hallway2", {}, "hallway2"),
        ("Shopping", {"discount": 0.99}, "shopping_2"),
    ],
)
def test_the_published_figures(pomdp_files, name, kwargs, file):
    assert_has_figures(make_model(name, **kwargs), published(pomdp_files)[f"{file}.pomdp"], 2e-4)


@pytest.mark.parametrize("name", ["hallway", "hallway2"])
def test_the_hallways_equal_their_files_entry_by_entry(pomdp_files, name):
    ours, theirs = make_model(name), load_pomdp(pomdp_files / f"{name}.pomdp")
    assert_same_model(ours, theirs, 1e-4, restarts=False)
    for action in range(5):
        assert abs(ours.transition_matrix(action) - theirs.transition_matrix(action)).max() < 1e-4
        assert abs(ours.observation_matrix(action) - theirs.observation_matrix(action)).max() < 1e-4


@pytest.mark.parametrize(
    ("name", "kwargs", "file"),
    [
        *(("Shopping", {"width": n, "height": n, "discount": 0.99}, f"shopping_{n}") for n in (2, 3, 4)),
        *(("HeavenHell", {"size": n}, f"heavenhell_{n}") for n in (1, 2, 3, 4)),
        *(("TMaze", {"length": n}, f"tmaze{n}_pobax") for n in (2, 5)),
        ("Tiger", {}, "tiger_95"),
        ("LoadUnload", {}, "loadunload"),
        ("CheeseMaze", {}, "cheese_95"),
    ],
)
def test_the_others_equal_their_files(pomdp_files, name, kwargs, file):
    theirs = load_pomdp(pomdp_files / f"{file}.pomdp")
    assert_same_model(make_model(name, **kwargs), theirs, 1e-12, restarts=np.any(theirs.outcomes.restart))
