import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import TimeLimit, TransformReward
from stable_baselines3 import A2C
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from agents.core.vec_env import POMDPVecEnv, batched, make_vec_env
from pomdp_gym.env import POMDPEnv
from pomdp_gym.wrappers import BeliefObservation, StateObservation, WindowObservation
from tests.agents.toy_envs import Noise
from tests.small_models import tangled_model

WRAPPERS = [
    lambda env: env,
    BeliefObservation,
    StateObservation,
    WindowObservation,
    lambda env: WindowObservation(env, 1),
    lambda env: WindowObservation(env, 1, include_actions=False),
    lambda env: WindowObservation(env, 3, one_hot=True),
]


def play(envs, steps):
    results = [envs.step(a) for a in np.random.default_rng(0).integers(2, size=(steps, envs.num_envs))]
    for *_, infos in results:
        for info in infos:
            info.get("episode", {}).pop("t", None)
    return results


@pytest.mark.parametrize("observed_start", [False, True])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_batch_equals_sb3s_loop_over_single_envs_draw_for_draw(wrapper, observed_start):
    model = tangled_model(0, observed_start, episodic=True)
    singles = [wrapper(TimeLimit(POMDPEnv(model), 4)) for _ in range(3)]
    fast, slow = batched(singles[0], 3), DummyVecEnv([lambda env=env: Monitor(env) for env in singles])
    # A batch draws for every step and then for the restarts; the loop must be dealt its draws in that order.
    rng, hands = np.random.default_rng(fast.seed(0)[0]), [[], [], []]
    for env, hand in zip(singles, hands, strict=True):
        env.unwrapped._np_random = type("Dealt", (), {"random": lambda _, hand=hand: hand.pop(0)})()

    def deal(which):
        for i in np.flatnonzero(which):
            hands[i].append(rng.random())

    deal([True] * 3)
    assert fast.observation_space == slow.observation_space
    np.testing.assert_allclose(fast.reset(), slow.reset(), atol=1e-7)
    endings = set()
    for actions in np.random.default_rng(0).integers(2, size=(60, 3)):
        *arrays, infos = fast.step(actions)
        deal([True] * 3)
        deal(arrays[2])
        *expected_arrays, expected_infos = slow.step(actions)
        for array, expected in zip(arrays, expected_arrays, strict=True):
            np.testing.assert_allclose(array, expected, atol=1e-7, strict=True)
        assert fast.reset_infos == slow.reset_infos
        for info, expected in zip(infos, expected_infos, strict=True):
            if "episode" in expected:
                endings.add((info["TimeLimit.truncated"], info["episode"]["l"] == 4))
                info["episode"]["t"] = expected["episode"]["t"]
            assert info.keys() == expected.keys()
            assert all(info[key] == pytest.approx(expected[key], abs=1e-6) for key in expected)
    assert endings == {(True, True), (False, True), (False, False)}


@pytest.mark.parametrize("observe", ["observation", "belief", "window"])
def test_a_saved_state_goes_on_exactly(observe):
    first, second = (POMDPVecEnv(tangled_model(episodic=True), 4, 5, observe) for _ in range(2))
    first.reset()
    play(first, 7)
    saved = first.state_dict()
    expected = play(first, 20)
    second.load_state_dict(json.loads(json.dumps(saved, default=np.ndarray.tolist)))
    assert data_equivalence(play(second, 20), expected, exact=True)


def test_the_state_of_a_different_env_is_refused():
    saved = POMDPVecEnv(tangled_model(), 4).state_dict()
    for other in (POMDPVecEnv(tangled_model(), 3), POMDPVecEnv(tangled_model(), 4, observe="belief")):
        with pytest.raises(ValueError, match="saved with another"):
            other.load_state_dict(saved)


@pytest.mark.parametrize("env_id", ["POMDP/Hallway-v0", "CartPole-v1"])
def test_neighboring_seeds_share_no_stream_even_when_sb3_seeds_again(env_id):
    def streams(seed):
        envs = make_vec_env(env_id, 4, seed=99)
        A2C("MlpPolicy", envs, seed=seed)
        seen = [envs.reset(), *(envs.step(np.ones(4, int))[0] for _ in range(8))]
        return {np.stack(seen)[:, i].tobytes() for i in range(4)}

    assert streams(0) == streams(0)
    assert len(streams(0) | streams(1)) == 8


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observe", ["observation", "belief", "window", "state"])
def test_sb3_trains_and_evaluates_on_it(observe):
    envs = make_vec_env("POMDP/Tiger-v0", 2, 0, observe, env_kwargs={"max_episode_steps": 3})
    agent = A2C("MlpPolicy", envs, device="cpu").learn(20)
    assert isinstance(envs, POMDPVecEnv)
    assert {episode["l"] for episode in agent.ep_info_buffer} == {3}
    assert evaluate_policy(agent, envs, 4, return_episode_rewards=True)[1] == [3] * 4


def test_other_projects_envs_are_monitored_and_keep_their_spaces():
    envs = make_vec_env("Blackjack-v1", 2, seed=0)
    assert [part.shape for part in envs.reset()] == [(2,)] * 3
    assert all(info["episode"]["l"] == 1 for info in envs.step(np.zeros(2, int))[3])
    assert make_vec_env("FrozenLake-v1", 2, observe="window", window_size=3).reset().shape == (2, 6)
    with pytest.raises(ValueError, match="needs an env with a model"):
        make_vec_env("FrozenLake-v1", 2, observe="belief")


def test_nested_spaces_are_refused_with_the_remedy(monkeypatch):
    nested = gym.spaces.Dict({"pair": gym.spaces.Tuple([gym.spaces.Discrete(2)] * 2)})
    monkeypatch.setitem(gym.registry, "Nested-v0", EnvSpec("Nested-v0", lambda: Noise(nested)))
    with pytest.raises(ValueError, match="FlattenObservation"):
        make_vec_env("Nested-v0", 2)


def test_only_envs_that_the_batch_equals_are_batched():
    class Altered(POMDPEnv):
        pass

    env = gym.make("POMDP/Hallway-v0")
    assert batched(TimeLimit(BeliefObservation(env), 70), 2).max_episode_steps == 50
    assert batched(gym.make("POMDP/Tiger-v0", max_episode_steps=-1), 2).max_episode_steps is None
    others = [TransformReward(env, abs), WindowObservation(BeliefObservation(env)), Altered(tangled_model())]
    assert all(batched(other, 2) is None for other in [*others, gym.make("CartPole-v1")])
