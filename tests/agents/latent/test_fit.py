from dataclasses import replace

import numpy as np
import pytest

from agents import evaluate
from agents.latent import Episodes, fit_pomdp
from agents.planning import blind_return, solve
from pomdp_gym import load_pomdp, make_model, save_pomdp


@pytest.fixture(scope="module")
def tiger_log(random_play):
    return random_play("Tiger", 30_000)


def coin_flips(rewards, lengths):
    """One action, and observations that are fair coins."""
    flips, n = np.random.default_rng(0).integers(2, size=len(rewards)), len(lengths)
    return Episodes(0 * flips, flips, rewards, lengths, [False] * n, [-1] * n, ("wait",), ("heads", "tails"))


def test_tiger_has_two_states_and_its_sensor(tiger_log):
    fit = fit_pomdp(tiger_log)
    model, listen = fit.model, fit.model.action_names.index("listen")
    assert model.n_states == 2
    for state in np.eye(2):
        assert model.predict_observation(state, listen).max() == pytest.approx(0.85, abs=0.02)
    assert fit.log_likelihood > fit.memoryless_log_likelihood
    assert fit.warnings == ()


@pytest.mark.parametrize("name", ["Tiger", "CheeseMaze", "LoadUnload"])
def test_a_plan_for_the_fit_plays_the_true_env_like_the_planner(name, random_play):
    true, env = make_model(name), f"POMDP/{name}-v0"
    fitted = fit_pomdp(random_play(name, 30_000), true.discount).model
    ours, best = (evaluate(solve(model, iterations=10), env, 2000).mean for model in (fitted, true))
    blind = blind_return(true, 100)
    assert (ours - blind) / (best - blind) > 0.95


def test_an_episodic_fit_keeps_its_value_in_a_file(random_play, tmp_path):
    model = fit_pomdp(random_play("TMaze", 10_000, length=1), 0.9).model
    save_pomdp(model, tmp_path / "tmaze.npz")
    before, after = (solve(m, iterations=5).lower for m in (model, load_pomdp(tmp_path / "tmaze.npz")))
    assert before == after == pytest.approx(4 * 0.9**3, rel=0.02)  # see the cue, go east twice, turn


def test_one_long_episode_of_coins_has_one_state_and_the_entropy_of_a_coin():
    fit = fit_pomdp(coin_flips(np.zeros(3000), [3000]))
    assert fit.model.n_states == 1
    assert [fit.log_likelihood, fit.memoryless_log_likelihood] == pytest.approx([np.log(0.5)] * 2, abs=0.005)


def test_rewards_of_many_values_keep_their_mean_and_their_rare_prize():
    rewards = np.random.default_rng(1).normal(size=3000)
    rewards[::500] = 1000
    model = fit_pomdp(coin_flips(rewards, [30] * 100), max_states=1).model
    assert model.expected_reward.item() == pytest.approx(rewards.mean(), rel=0.03)
    assert model.outcomes.reward.max() == 1000


def test_an_action_that_was_never_taken_gets_a_warning(random_play):
    log = random_play("Tiger", 2000)
    fit = fit_pomdp(replace(log, action_names=(*log.action_names, "flee")))
    assert [warning.split()[1] for warning in fit.warnings] == ["'flee'"]


def test_a_seed_decides_the_fit(random_play):
    log = random_play("LoadUnload", 1000)
    first, again, other = (fit_pomdp(log, seed=seed).model.digest for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_pomdp("log.csv"), "read_log"),
        (lambda: fit_pomdp(coin_flips(np.zeros(5), [5])), "at least 12"),
        (lambda: fit_pomdp(coin_flips(np.zeros(20), [20]), discount=1.5), "discount"),
        (lambda: coin_flips(np.zeros(20), [10]), "need 10 entries"),
        (lambda: coin_flips(np.full(20, np.nan), [20]), "finite"),
        (lambda: replace(coin_flips(np.zeros(20), [20]), observation_names=("heads",)), "from 0 to 0"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
