import numpy as np
import pytest
from gymnasium import spaces
from scipy.special import softmax
from scipy.stats import entropy

from agents.predictive.settings import ALGORITHMS, Settings, for_algorithm
from agents.recurrent import exploration
from agents.recurrent.actions import actions_of


def random_actions(settings, shape, n_actions, remaining):
    """−1 where the policy acts."""
    space, rng = actions_of(spaces.Discrete(n_actions)), np.random.default_rng(0)
    return np.where(*exploration.random_actions(settings, shape, space, remaining, rng), -1)


@pytest.mark.parametrize("gap", [0.02, 1.0])
def test_the_bonus_finds_the_target_entropy_whatever_the_scale_of_the_values(gap):
    bonus, settings = exploration.FIRST_BONUS, Settings(entropy_start=0.8, exploration_fraction=0.5)
    for _ in range(300):
        share = entropy(softmax(np.array([gap, 0, 0]) / bonus), base=3)
        bonus = exploration.tuned_bonus(bonus, share, settings, remaining=0.75)
    assert share == pytest.approx(0.4, abs=0.01)


@pytest.mark.parametrize("n_envs", [1, 8])
@pytest.mark.parametrize(("remaining", "share"), [(1.0, 0.8), (0.75, 0.4), (0.0, 0.8 * exploration.LASTING)])
def test_random_actions_are_uniform_and_fade_but_never_stop(n_envs, remaining, share):
    settings = Settings(random_share=0.8, exploration_fraction=0.5)
    forced = random_actions(settings, (40_000, n_envs), 4, remaining)
    np.testing.assert_allclose(
        np.bincount(forced.ravel() + 1) / forced.size, [1 - share, *[share / 4] * 4], atol=0.01
    )


def test_every_other_env_holds_its_actions():
    space, rng = actions_of(spaces.Box(0, 1, (1,))), np.random.default_rng(0)
    _, forced = exploration.random_actions(Settings(random_share=1.0), (9999, 2), space, 1.0, rng)
    runs = [np.diff(np.flatnonzero(np.diff(column))) for column in forced[..., 0].T]
    assert (runs[0].max(), runs[1].max()) == (1, 10)
    assert (runs[1] == 1).mean() == pytest.approx(6 / np.pi**2, abs=0.03)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_the_paper_preset_has_none_of_our_exploration_or_planning(algo):
    paper = for_algorithm(algo, "paper")
    assert paper.random_share == paper.curiosity_coef == paper.barrier_coef == paper.planning_coef == 0
    assert paper.ent_coef is not None
