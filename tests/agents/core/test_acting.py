import threading

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from agents import evaluate
from agents.core.envs import for_evaluation
from agents.envs import Unmasked

FORMS = {
    "one": lambda make: make(),
    "side by side": for_evaluation,
    "VecEnv": lambda make: DummyVecEnv([make] * 3),
}


def small():
    return {"policy_kwargs": {"net_arch": [8]}, "seed": 0, "device": "cpu"}


class OneDoor(gym.Env):
    """One action is allowed at each step, and pays 1 / length. The others cost 1."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.length = self.left = self.np_random.integers(1, 6)
        return 0, {}

    def action_masks(self):
        return (np.arange(4) == self.left % 4) & (self.left > 0)

    def step(self, action):
        reward = 1 / self.length if self.action_masks()[action] else -1
        self.left -= 1
        return 0, reward, self.left == 0, False, {}


class Lever(gym.Env):
    """Pays its action, four times."""

    observation_space, action_space = gym.spaces.Box(-5, 5, (1,)), gym.spaces.Box(-10, 10, (1,))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.time += 1
        return np.ones(1, np.float32), float(action[0]), self.time == 4, False, {}


class Subclass(MaskablePPO):
    def predict(self, *arguments, **keywords):
        return super().predict(*arguments, **keywords)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("algorithm", [MaskablePPO, Subclass])
def test_an_agent_that_takes_masks_gets_them(form, algorithm):
    agent = algorithm("MlpPolicy", OneDoor(), **small())
    np.testing.assert_allclose(evaluate(agent, FORMS[form](OneDoor), 30).returns, 1, rtol=1e-6)


def test_an_agent_that_takes_no_masks_plays_only_an_unmasked_env():
    agent = PPO("MlpPolicy", OneDoor(), **small())
    with pytest.raises(ValueError, match=r"forbid the action.*Unmasked"):
        evaluate(agent, OneDoor(), 30)
    assert evaluate(agent, Unmasked(OneDoor()), 30).mean < 0


@pytest.mark.parametrize(("every", "draws"), [(-1, 1), (2, 2), (1, 4)])
def test_state_dependent_noise_is_drawn_as_in_training(every, draws):
    agent = PPO("MlpPolicy", Lever(), use_sde=True, sde_sample_freq=every, **small())
    matrix = agent.policy.action_dist.exploration_mat
    result = evaluate(agent, for_evaluation(Lever), 500)
    assert agent.policy.action_dist.exploration_mat is matrix
    with torch.no_grad():
        step = agent.policy.get_distribution(torch.ones(1, 1)).distribution
    assert result.mean == pytest.approx(4 * step.mean.item(), abs=4 * result.stderr)
    assert result.returns.std() == pytest.approx(4 * step.stddev.item() / draws**0.5, rel=0.12)


def test_an_off_policy_agents_noise_depends_on_the_seed_alone():
    agent = SAC("MlpPolicy", Lever(), use_sde=True, buffer_size=10, **small())
    first = evaluate(agent, Lever(), 5).returns
    agent.policy.reset_noise()
    assert evaluate(agent, Lever(), 5).returns.tolist() == first.tolist()
    assert len(set(first)) == 5


@pytest.mark.parametrize(
    ("noise", "spread"),
    [
        (NormalActionNoise(np.zeros(1), np.full(1, 0.05)), 4**0.5),
        (OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 0.05), theta=0, dt=1), (16 + 9 + 4 + 1) ** 0.5),
    ],
)
def test_action_noise_is_added_to_each_episode_unless_deterministic(noise, spread):
    agent = TD3("MlpPolicy", Lever(), action_noise=noise, buffer_size=10, **small())
    greedy, noisy = (
        evaluate(agent, for_evaluation(Lever), 500, deterministic=flag) for flag in (True, False)
    )
    assert greedy.stderr < 1e-6
    assert noisy.returns.std() == pytest.approx(10 * 0.05 * spread, rel=0.12)
    assert noisy.mean == pytest.approx(greedy.mean, abs=4 * noisy.stderr)


def test_an_id_is_shown_as_the_agents_own_normalization_shows_it():
    gym.register("Lever-v0", Lever)
    envs = VecNormalize(DummyVecEnv([Lever]))
    envs.obs_rms.mean += 3
    agent = PPO("MlpPolicy", envs, **small())
    by_id, own = (evaluate(agent, env, 2, deterministic=True).mean for env in ("Lever-v0", envs))
    del gym.registry["Lever-v0"]
    assert by_id == pytest.approx(own, rel=1e-4)


@pytest.mark.parametrize("given", ["vec_env", "inner"])
def test_evaluating_in_an_agents_own_env_leaves_its_training_as_it_was(given, tmp_path):
    def trained(evaluated):
        inner = gym.make("CartPole-v1")
        envs = VecNormalize(DummyVecEnv([lambda: Monitor(inner, str(tmp_path / str(evaluated)))]))
        agent = PPO("MlpPolicy", envs, n_steps=8, batch_size=8, n_epochs=1, seed=0).learn(8)
        if evaluated:
            assert evaluate(agent, envs if given == "vec_env" else inner, 2).mean > 7
        return agent.learn(8, reset_num_timesteps=False).policy.parameters_to_vector()

    assert np.array_equal(trained(True), trained(False))
    assert len({len(path.read_text().splitlines()) for path in tmp_path.iterdir()}) == 1


def test_an_own_env_that_cannot_be_copied_starts_a_new_episode():
    (inner := gym.make("CartPole-v1")).unwrapped.lock = threading.Lock()
    agent = PPO("MlpPolicy", inner, n_steps=8, batch_size=8, n_epochs=1).learn(8)
    with pytest.warns(UserWarning, match="cannot be copied"):
        evaluate(agent, agent.get_env(), 1)
    assert agent._last_obs[0] == pytest.approx(inner.unwrapped.state)
    assert agent._last_episode_starts.all()


@pytest.mark.parametrize("form", FORMS)
def test_a_raw_env_is_normalized_once_for_an_agent_that_learned_so(form):
    envs = VecNormalize(DummyVecEnv([Lever]))
    envs.obs_rms.mean += 3
    agent = PPO("MlpPolicy", envs, **small())
    expected = 4 * agent.predict(np.array([1.0 - 3]), deterministic=True)[0].item()

    def by_hand():
        return gym.wrappers.TransformObservation(Lever(), envs.normalize_obs, envs.observation_space)

    for make in (Lever, by_hand):
        assert evaluate(agent, FORMS[form](make), 2, deterministic=True).mean == pytest.approx(expected, 1e-4)
