import numpy as np
import pytest
from gymnasium import spaces

from agents import PredictiveA2C, PredictivePPO, PredictiveQ
from agents.predictive.settings import ALGORITHMS, for_algorithm
from agents.recurrent import exploration
from agents.recurrent.actions import actions_of
from pomdp_gym import POMDP, POMDPEnv
from tests.agents.toy_envs import TINY, Calls, weights


@pytest.mark.parametrize("n_envs", [1, 8])
@pytest.mark.parametrize(("entropy", "share"), [(1.0, 0.6), (0.5, 0.4), (0.0, 0.2)])
def test_random_actions_are_uniform_and_fade_but_never_stop(n_envs, entropy, share):
    space, rng = actions_of(spaces.Discrete(4)), np.random.default_rng(0)
    rates = exploration.spread_rates(0.8 * exploration.level(entropy), n_envs)
    forced = np.where(*exploration.random_actions(rates, 40_000, 10, space, rng), -1)
    np.testing.assert_allclose(
        np.bincount(forced.ravel() + 1) / forced.size, [1 - share, *[share / 4] * 4], atol=0.01
    )


def test_every_other_env_holds_its_actions():
    space, rng = actions_of(spaces.Box(0, 1, (1,))), np.random.default_rng(0)
    _, forced = exploration.random_actions(np.ones(2), 9999, 10, space, rng)
    runs = [np.diff(np.flatnonzero(np.diff(column))) for column in forced[..., 0].T]
    assert (runs[0].max(), runs[1].max()) == (1, 10)
    assert (runs[1] == 1).mean() == pytest.approx(6 / np.pi**2, abs=0.03)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_the_paper_preset_has_none_of_our_exploration_or_planning(algo):
    paper = for_algorithm(algo, "paper")
    assert paper.random_share == paper.planning_coef == 0
    assert paper.ent_coef is not None


@pytest.mark.parametrize("algorithm", [PredictiveA2C, PredictivePPO, PredictiveQ])
@pytest.mark.parametrize("targets", ["replay", None])
def test_the_budget_changes_nothing(algorithm, targets):
    once, pieces, stopped = (
        algorithm("MlpLstmPolicy", "POMDP/Shopping-v0", targets=targets, seed=0, **TINY) for _ in range(3)
    )
    once.learn(600)
    for _ in range(5):
        pieces.learn(120, reset_num_timesteps=False)
    stopped.learn(10**10, Calls(step=lambda callback: callback.num_timesteps <= 600))
    for other in (pieces, stopped):
        np.testing.assert_allclose(weights(other.policy), weights(once.policy), atol=1e-5)


@pytest.mark.parametrize("algo", ["replay-a2c", "recurrent-ppo"])
@pytest.mark.parametrize("preset", ["default", "paper"])
def test_giving_a_setting_its_own_default_changes_no_other(algo, preset):
    defaults = for_algorithm(algo, preset)
    for name, value in vars(defaults).items():
        assert for_algorithm(algo, preset, **{name: value}) == defaults


def bandit(rewards):
    return POMDPEnv(POMDP.from_arrays([[[1]]] * 2, [[[1]]] * 2, [rewards], discount=0.99))


def test_exploration_falls_once_the_policy_has_decided_and_a_saved_agent_remembers_that(tmp_path):
    agent = PredictiveA2C("MlpLstmPolicy", bandit([0, 1]), seed=0, max_history=20, **TINY)
    idle = PredictiveA2C("MlpLstmPolicy", bandit([0, 1]), seed=0, max_history=20, learning_rate=0, **TINY)
    assert agent.learn(6000).exploration_level < 0.35
    assert idle.learn(6000).exploration_level > 0.74
    agent.save(tmp_path / "agent.zip")
    assert PredictiveA2C.load(tmp_path / "agent.zip").exploration_level == agent.exploration_level


def test_centering_brings_the_critic_to_the_value_of_a_long_horizon():
    def value(steps, **given):
        agent = PredictiveA2C("MlpLstmPolicy", bandit([1, 1]), targets=None, seed=0, **TINY, **given)
        return agent.learn(steps).rollout_buffer.values.mean()

    assert value(1600, centering_rate=0.1) > 97
    # Adam's momentum carries the values a little past their target, until about step 2,600.
    assert value(3200, centering_rate=0.1) == pytest.approx(1 / (1 - 0.99), abs=3)
    assert value(1600, centering_rate=0.0) < 50
