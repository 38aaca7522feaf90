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


def hidden_bit(lengths, rng):
    """A bit that seldom flips, seen with errors."""
    bits = np.concatenate([(rng.random(n) < 0.05).cumsum() % 2 for n in lengths])
    seen, n = bits ^ (rng.random(len(bits)) < 0.1), len(lengths)
    return Episodes(0 * seen, seen, 0.0 * seen, lengths, [False] * n, [-1] * n, ("wait",), ("off", "on"))


def test_conditions_that_come_in_turn_lie_on_both_sides():
    log = hidden_bit([30] * 150, np.random.default_rng(0))
    fit = fit_pomdp(replace(log, actions=np.repeat(np.arange(150) % 3, 30), action_names=("A", "B", "C")))
    assert fit.model.n_states in (2, 3) and fit.log_likelihood > -0.55  # a coin has -0.69


def test_one_long_episode_among_short_ones_shows_its_states():
    log = hidden_bit([990] + [2] * 11, np.random.default_rng(0))
    assert [fit_pomdp(log, seed=seed).model.n_states for seed in range(5)] == [2] * 5


@pytest.mark.parametrize("seed", range(2))
def test_noise_gets_the_model_without_memory_and_an_honest_figure(seed):
    def noise(rng):
        steps = rng.integers(3, size=3000), rng.integers(60, size=3000), rng.normal(size=3000)
        return Episodes(
            *steps, [30] * 100, [False] * 100, [-1] * 100, ("a", "b", "c"), tuple(map(str, range(60)))
        )

    rng = np.random.default_rng(seed)
    fit = fit_pomdp(noise(rng))
    assert fit.model.n_states == 1 and fit.log_likelihood == fit.memoryless_log_likelihood
    assert "Memory does not help" in fit.warnings[0]
    assert fit.log_likelihood < fit.score(noise(rng)) + 3 * fit.standard_error


def test_many_symbols_with_a_short_memory_are_no_worse_than_the_last_symbol():
    rng = np.random.default_rng(0)
    following, seen = rng.dirichlet([0.1] * 40, 40), [0]
    while len(seen) < 3000:
        seen.append(rng.choice(40, p=following[seen[-1]]))
    none = np.zeros(3000, int)
    fit = fit_pomdp(Episodes(none, seen, none, [3000], [False], [-1], ("wait",), tuple(map(str, range(40)))))
    assert fit.log_likelihood > fit.memoryless_log_likelihood - 0.05


def test_another_log_is_matched_by_name_and_a_new_symbol_is_no_evidence(tiger_log):
    fit = fit_pomdp(tiger_log)

    def heard(observations, names):
        steps = [0] * len(observations), observations, [-1] * len(observations)
        return Episodes(*steps, [len(observations)], [False], [-1], ("listen",), names)

    left, right = tiger_log.observation_names
    log = heard([1, 1, 2, 0], (right, left, "roar"))
    assert fit.beliefs(log).max(axis=1).tolist() == pytest.approx([0.85, 0.97, 0.97, 0.85], abs=0.02)
    assert -np.inf < fit.score(log) < -2
    assert fit.score(heard([0, 0], (left,))) == pytest.approx(np.log((0.85**2 + 0.15**2) / 2) / 2, abs=0.03)
    with pytest.raises(ValueError, match="knows no action 'flee'"):
        fit.score(replace(log, action_names=("flee",)))
