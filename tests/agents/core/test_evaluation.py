import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.wrappers import TimeLimit, TransformReward
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecCheckNan, VecNormalize

from agents.core import evaluation
from agents.core.evaluation import evaluate
from agents.core.lookup import find_model
from agents.core.vec_env import POMDPVecEnv, make_vec_env
from pomdp_gym.env import POMDPEnv
from pomdp_gym.model import POMDP, Outcome
from pomdp_gym.wrappers import BeliefObservation
from tests.small_models import RandomAgent, tiger_model

FORMS = {
    "batched": lambda model, limit: TimeLimit(POMDPEnv(model), limit),
    "own wrapper": lambda model, limit: TransformReward(TimeLimit(POMDPEnv(model), limit), float),
    "our VecEnv": lambda model, limit: POMDPVecEnv(model, 3, limit),
    "wrapped VecEnv": lambda model, limit: VecNormalize(POMDPVecEnv(model, 7, limit), norm_obs=False),
    "DummyVecEnv": lambda model, limit: DummyVecEnv([lambda: TimeLimit(POMDPEnv(model), limit)] * 3),
}


def coin_model():
    """Each step pays the action's index, and ends the episode with probability 1/2."""
    return POMDP.from_rules(
        lambda s, a: [Outcome(0, 0, 0.5, a), Outcome(0, 0, 0.5, a, terminal=True)],
        states=1,
        actions=2,
        observations=1,
        discount=0.8,
    )


class SecondStepAgent:
    """Takes action 1 on an episode's second step only, which it can know only from its state."""

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        time = np.where(episode_start, 0, 0 if state is None else state + 1)
        return (time == 1).astype(int), time


@pytest.mark.parametrize("form", FORMS)
def test_discounted_returns_match_the_closed_form(form):
    env = FORMS[form](tiger_model(0.5), 4)
    result = evaluate(RandomAgent(1), env, episodes=10)
    assert result.returns.tolist() == [-1.875] * 10
    assert result.undiscounted_returns.tolist() == [-4] * 10
    assert (result.mean, result.stderr, result.discount, result.horizon) == (-1.875, 0, 0.5, 4)
    assert evaluate(RandomAgent(1), env, episodes=10, discount=0.25, horizon=2).mean == -1.25


@pytest.mark.parametrize("form", FORMS)
def test_state_is_carried_and_short_episodes_are_not_favored(form):
    result = evaluate(SecondStepAgent(), FORMS[form](coin_model(), 20), episodes=1100)
    assert len(result.returns) == 1100
    assert set(result.returns) == {0, 0.8}
    assert result.stderr == pytest.approx(0.4 / np.sqrt(1100), rel=0.02)
    assert result.mean == pytest.approx(0.4, abs=4 * result.stderr)


@pytest.mark.parametrize("form", FORMS)
def test_the_seed_alone_decides_the_result(form):
    env = FORMS[form](tiger_model(), 5)
    first, again, other = (evaluate(RandomAgent(3), env, 20, seed).returns.tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_a_torch_agent_is_seeded_and_the_global_generators_are_restored():
    env = gym.make("POMDP/Tiger-v0", max_episode_steps=5)
    agent = RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 4}, seed=0, device="cpu")

    def global_states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()  # noqa: NPY002

    before, first = global_states(), evaluate(agent, env, 50)
    assert global_states() == before
    torch.rand(1)
    assert evaluate(agent, env, 50).mean == first.mean
    assert evaluate(agent, env, 50, deterministic=True).mean != first.mean


def test_a_training_env_is_left_untouched():
    envs = make_vec_env("POMDP/Hallway-v0", 4, seed=0, observe="belief")
    envs.reset()
    before = envs.state_dict()
    evaluate(RandomAgent(5), envs, 10)
    np.testing.assert_equal(envs.state_dict(), before)


def test_the_random_policy_on_shopping_by_id():
    result = evaluate(RandomAgent(6), "POMDP/Shopping-v0", episodes=5000)
    assert result.mean == pytest.approx(-24.765, abs=4 * result.stderr)


def test_an_env_without_a_model_is_not_discounted():
    agent = RandomAgent(2)
    agent.gamma = 0.5
    result = evaluate(agent, "CartPole-v1", episodes=5)
    assert result.returns.tolist() == result.undiscounted_returns.tolist()
    assert (result.discount, result.horizon) == (1, 500)


def test_an_endless_task_needs_a_horizon():
    for env in (POMDPEnv(tiger_model()), VecCheckNan(POMDPVecEnv(tiger_model(), 2))):
        with pytest.raises(ValueError, match="never ends"):
            evaluate(RandomAgent(1), env)
        assert evaluate(RandomAgent(1), env, 2, horizon=1).mean == -1
    assert evaluate(RandomAgent(2), POMDPEnv(coin_model()), 10).horizon is None


def test_an_agent_that_avoids_the_ending_is_stopped(monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_UNLIMITED_STEPS", 50)
    model = POMDP.from_rules(lambda s, a: [Outcome(0, 0, 1, terminal=a)], states=1, actions=2, observations=1)
    with pytest.raises(ValueError, match="did not end"):
        evaluate(RandomAgent(1), POMDPEnv(model), 2)


def test_a_horizon_past_the_time_limit_is_not_silently_cut():
    with pytest.warns(UserWarning, match="max_episode_steps=300"):
        assert evaluate(RandomAgent(1), "POMDP/Tiger-v0", 2, horizon=300).horizon == 100


@pytest.mark.parametrize(
    "bad", [{"episodes": 0}, {"seed": -1}, {"discount": 2}, {"horizon": 0}, {"env": None}]
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} is"):
        evaluate(RandomAgent(1), **{"env": "POMDP/Tiger-v0"} | bad)


def test_find_model_looks_through_every_kind_of_wrapper():
    model = tiger_model()
    envs = [form(model, 5) for form in FORMS.values()]
    envs += [BeliefObservation(POMDPEnv(model)), gym.vector.SyncVectorEnv([lambda: POMDPEnv(model)])]
    assert all(find_model(env) is model for env in envs)
    assert find_model(gym.make_vec("POMDP/Hallway-v0", 2)).n_states == 60
    assert find_model(gym.make("CartPole-v1")) is None
    assert find_model(make_vec_env("CartPole-v1", 2)) is None
