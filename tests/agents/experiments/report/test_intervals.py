import numpy as np
import pytest
from scipy import stats

from agents.experiments.report.intervals import (
    difference,
    estimate,
    interquartile_mean,
    mean,
    performance_profile,
    probability_of_improvement,
)


@pytest.mark.parametrize("seeds", [1, 2, 3, 7, 10])
def test_the_interquartile_mean_of_equal_envs_is_the_trimmed_mean_of_all_runs(seeds):
    scores = np.random.default_rng(seeds).normal(size=(3, seeds))
    assert interquartile_mean(*scores) == pytest.approx(stats.trim_mean(scores.ravel(), 0.25))


def test_an_env_with_more_seeds_weighs_no_more():
    assert interquartile_mean(np.zeros(2), np.ones(30)) == pytest.approx(0.5)


def test_the_bootstrap_is_stratified():
    # Pooling these runs would give a wide interval, but no env's seeds differ.
    assert estimate(interquartile_mean, [np.zeros(6), np.ones(6)]) == (0.5, 0.5, 0.5, "95% interval")


def test_the_interval_of_a_share_is_that_of_the_binomial():
    found = estimate(mean, [np.arange(100) < 30])
    assert (found.low, found.high) == pytest.approx(
        stats.binom.ppf([0.025, 0.975], 100, 0.3) / 100, abs=0.011
    )


def test_the_interval_of_a_difference_adds_both_variances():
    ours, theirs = np.tile([2.0, 8.0], 50), np.tile([-4.0, 4.0], 50)
    found = estimate(difference(mean), [ours], [theirs])
    assert found[:3] == pytest.approx((5, 5 - 1.96 * 0.5, 5 + 1.96 * 0.5), abs=0.1)


def test_the_probability_of_improvement_counts_every_pair():
    ours, theirs = np.random.default_rng(0).integers(4, size=(2, 3, 9))
    pairs = ours[:, :, None] - theirs[:, None, :]
    assert probability_of_improvement(*ours, *theirs) == pytest.approx(
        np.mean((pairs > 0) + (pairs == 0) / 2)
    )


def test_the_profile_is_the_share_of_runs_above_each_score():
    profile = performance_profile([np.array([0.2, 0.6]), np.array([0.6, 0.7, 0.9, 1])], np.array([0, 0.6, 1]))
    assert profile.value.tolist() == [1, (0 + 3 / 4) / 2, 0]


def test_the_range_of_an_iqm_across_envs_is_trimmed_like_the_iqm():
    found = estimate(interquartile_mean, [np.full(4, 0.0), np.full(4, 0.2), np.full(4, 1.0)])
    # Of the 12 runs, the middle six are one 0, four of 0.2 and one 1.
    np.testing.assert_allclose([found.low, found.value, found.high], 0.3)


def test_few_seeds_get_the_margin_of_students_t():
    seeds = stats.norm.ppf(np.linspace(0.05, 0.95, 10))
    found, expected = estimate(mean, [seeds]), stats.ttest_1samp(seeds, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected, rel=0.08)  # a plain bootstrap is 18% short


def test_an_interval_from_five_seeds_holds_the_truth_nearly_as_often_as_it_says():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 600, 5))
    found = estimate(difference(mean), [ours], [theirs])
    assert 0.925 < np.mean((found.low < 0) & (found.high > 0)) < 0.975  # a plain bootstrap holds 0.88
