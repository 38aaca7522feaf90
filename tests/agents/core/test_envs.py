"""Other projects' envs, and wrappers around ours, as `make_env`, `make_vec_env` and `evaluate` see them."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecNormalize

from agents import evaluate
from agents.core.envs import make_env
from agents.core.lookup import find_model, find_time_limit
from agents.core.vec_env import POMDPVecEnv, make_vec_env
from pomdp_gym import make_model

LISTENING = -(1 - 0.95**100) / 0.05


class Listener:
    def __init__(self):
        self.batches = set()

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        self.seen = observation
        self.batches.add(len(episode_start))
        return np.zeros(len(episode_start), int), None


class Free(POMDPVecEnv):
    def step_wait(self):
        observations, rewards, *rest = super().step_wait()
        return observations, 0 * rewards, *rest


class Doubled(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, *rest = self.venv.step_wait()
        return observations, 2 * rewards, *rest


def test_evaluate_skips_no_subclass_and_no_wrapper_and_changes_no_statistics():
    tiger = make_model("Tiger")
    assert evaluate(Listener(), Free(tiger, 4, 100), 4).mean == 0
    scaled = VecNormalize(POMDPVecEnv(tiger, 4, 100), norm_obs=False)
    assert evaluate(Listener(), Doubled(scaled), 4).mean == pytest.approx(2 * LISTENING)
    assert (scaled.training, scaled.norm_reward, scaled.ret_rms.count < 1) == (True, True, True)


def test_the_shortest_time_limit_is_found_behind_any_wrappers():
    def make():
        return gym.wrappers.TimeLimit(gym.Wrapper(gym.make("POMDP/Tiger-v0")), 500)

    for env in (make(), Doubled(DummyVecEnv([make])), gym.vector.SyncVectorEnv([make])):
        assert (find_time_limit(env), find_model(env).n_states) == (100, 2)


def test_an_id_s_episodes_run_side_by_side_and_differ():
    result = evaluate(agent := Listener(), "CartPole-v1", 60)
    assert agent.batches == {25}
    assert set(result.returns) <= {8, 9, 10, 11}  # always pushing left, until the pole falls
    assert len(set(result.returns[:25])) > 1
    assert list(evaluate(agent, "CartPole-v1", 60).returns) == list(result.returns)


@pytest.mark.filterwarnings("ignore:the observation's 'mission'")
def test_minigrid_s_grid_holds_symbols_and_its_pictures_stay_pictures():
    wrappers = pytest.importorskip("minigrid.wrappers")
    task = "MiniGrid-MemoryS7-v0"
    with pytest.warns(UserWarning, match="'mission'"):
        env = make_env(task)
    seen, raw = env.reset(seed=0)[0], gym.make(task).reset(seed=0)[0]
    assert seen in env.observation_space
    assert (list(seen), list(seen["image"])) == (["direction", "image"], list(raw["image"].ravel()))
    assert list(env.observation_space["image"].nvec[:3]) == [11, 6, 4]
    assert make_vec_env(task, 2).observation_space == env.observation_space
    assert make_vec_env(task, 2, one_hot=True).reset()["image"].sum(axis=1).tolist() == [147, 147]
    for space in (None, env.observation_space):  # an agent of the user's own may read the mission
        agent = Listener()
        if space:
            agent.observation_space = space
        evaluate(agent, task, 1, horizon=1)
        assert ("mission" in agent.seen) == (space is None)
    drawn = make_env(task, wrappers=[wrappers.RGBImgPartialObsWrapper])
    assert drawn.observation_space["image"] == spaces.Box(0, 255, (56, 56, 3), np.uint8)


def test_an_observation_with_no_usable_part_is_refused():
    def as_text(env):
        return gym.wrappers.TransformObservation(env, str, spaces.Text(9))

    with pytest.raises(ValueError, match=r"Text\(.*add a wrapper"):
        make_env("FrozenLake-v1", wrappers=[as_text])
