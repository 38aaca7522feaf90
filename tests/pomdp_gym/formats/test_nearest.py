from dataclasses import replace

import numpy as np
import pytest

from pomdp_gym import POMDP, load_pomdp, make_model, nearest_for_pomdp_format, save_pomdp
from tests.fingerprints import assert_same_model, mdp_return, random_return
from tests.small_models import tangled_model


def best_return(model, mass, steps):
    """The optimal value of an agent that sees observations and endings, by trying every plan."""
    values = []
    for action in range(model.n_actions):
        of, following = model.outcomes_of(action), np.zeros((model.n_observations, model.n_states))
        np.add.at(following, (of.observation, of.next_state), mass[of.state] * of.probability * ~of.terminal)
        later = sum(best_return(model, row, steps - 1) for row in following) if steps > 1 else 0
        values.append(mass @ model.expected_reward[:, action] + model.discount * later)
    return max(values)


@pytest.mark.parametrize("seed", range(12))
def test_the_nearest_model_can_be_saved_and_has_the_same_values(seed, tmp_path):
    model = tangled_model(seed, observed_start=seed % 3 == 0, episodic=seed % 2)
    nearest, changes = nearest_for_pomdp_format(model)
    save_pomdp(nearest, tmp_path / "m.pomdp")
    loaded = load_pomdp(tmp_path / "m.pomdp")
    assert_same_model(loaded, nearest)
    for value in (random_return, mdp_return, lambda m, steps: best_return(m, m.start, steps)):
        assert value(loaded, 3) == pytest.approx(value(model, 3))
    assert any("first action" in change for change in changes) == (seed % 3 == 0)
    assert any("absorbing" in change for change in changes) == model.outcomes.terminal.any()


def test_a_model_that_the_format_holds_is_left_alone():
    tiger = make_model("Tiger")
    assert nearest_for_pomdp_format(tiger) == (tiger, [])


def test_a_random_reward_becomes_its_mean():
    bet = POMDP.from_rules(
        lambda s, a: [(0, 0, 0.25, 8), (0, 0, 0.75, 0)], states=1, actions=1, observations=1
    )
    nearest, (change,) = nearest_for_pomdp_format(bet)
    assert nearest.outcomes.reward.tolist() == [2] and "expectation" in change


def test_names_are_mapped_and_stay_distinct():
    model = replace(
        make_model("Tiger"),
        state_names=("go left", "go_left"),
        action_names=("reset", "écouter", ""),
        observation_names=("-1", "2.5"),
    )
    nearest, (change,) = nearest_for_pomdp_format(model)
    assert nearest.state_names == ("go_left_2", "go_left")
    assert nearest.action_names == ("areset", "écouter", "a")
    assert nearest.observation_names == ("o-1", "o2_5")
    assert "'go left' is go_left_2" in change
