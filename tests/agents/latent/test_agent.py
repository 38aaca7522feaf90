import subprocess
import sys
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from agents import LatentAgent, evaluate
from agents.experiments import load_run, train
from agents.experiments.algorithms.latent import LatentAlgorithm
from agents.latent.agent import next_fit
from agents.latent.settings import LatentSettings
from pomdp_gym import POMDPEnv, load_pomdp


class Password(gym.Env):
    """Shows a digit once, then blanks, and pays for repeating it at the third step. It has no model."""

    observation_space = gym.spaces.Tuple([gym.spaces.Discrete(3, start=5), gym.spaces.Discrete(2)])
    action_space = gym.spaces.Discrete(2, start=10)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.digit, self.time = int(self.np_random.integers(2)), 0
        return (5 + self.digit, 0), {}

    def step(self, action):
        assert action in self.action_space
        self.time += 1
        ended = self.time == 3
        reward = ended * (action == 10 + self.digit) + self.np_random.normal(0, 0.1)
        return (7, int(self.time == 2)), reward, ended, False, {}


@pytest.fixture(scope="module")
def shopper():
    return LatentAgent("POMDP/Shopping-v0", seed=0).learn(15_000)


def assert_same(first, second):
    np.testing.assert_equal(first.state_dict(), second.state_dict())


def test_it_solves_shopping(shopper):
    assert evaluate(shopper, "POMDP/Shopping-v0").mean > 37.3  # the optimum is 39.3, and blind play -18.5
    metrics = shopper.diagnose()
    assert metrics["latent/states"] == shopper.model.n_states
    assert metrics["latent/log_likelihood"] > metrics["latent/memoryless_log_likelihood"] + 0.1


def test_its_model_runs_as_an_env_like_the_true_one(shopper):
    imagined = evaluate(shopper, POMDPEnv(shopper.model), horizon=50)
    assert imagined.mean == pytest.approx(39.3, abs=1.5)


def test_its_beliefs_are_those_of_its_model(shopper):
    env, model = gym.make("POMDP/Shopping-v0"), shopper.model
    observation, _ = env.reset(seed=1)
    belief, state = model.initial_belief(observation), None
    for _ in range(20):
        action, state = shopper.predict(observation, state)
        np.testing.assert_allclose(state.beliefs[0], belief, atol=0.01)
        observation = env.step(action)[0]
        belief = model.update_belief(belief, action, observation)


def test_it_learns_a_foreign_env_with_endings_a_first_observation_and_noisy_rewards():
    agent = LatentAgent(Password(), seed=0).learn(4000)
    assert agent.gamma == 0.99
    assert evaluate(agent, Password(), 100).mean == pytest.approx(1, abs=0.1)  # 0.5 without memory


def test_learning_in_pieces_or_from_a_file_equals_learning_at_once(tmp_path):
    whole = LatentAgent("POMDP/Tiger-v0", seed=3).learn(1560)
    pieces = LatentAgent("POMDP/Tiger-v0", seed=3).learn(37).learn(963).learn(333)
    pieces.save(tmp_path / "agent")
    assert_same(pieces.learn(227), whole)
    loaded = LatentAgent.load(tmp_path / "agent", "POMDP/Tiger-v0")
    assert loaded.num_timesteps == 1333
    assert_same(loaded.learn(227), whole)
    other = LatentAgent("POMDP/Tiger-v0", seed=4).learn(500)
    assert (other.episodes.actions != whole.episodes.actions[:500]).any()


def test_an_interruption_loses_nothing():
    class Interrupted(gym.Wrapper):
        calls = 0

        def step(self, action):
            self.calls += 1
            if self.calls == 1030:
                raise KeyboardInterrupt
            return super().step(action)

    agent = LatentAgent(Interrupted(gym.make("POMDP/Tiger-v0")), seed=3)
    with pytest.raises(KeyboardInterrupt):
        agent.learn(1200)
    assert_same(agent.learn(1200 - agent.num_timesteps), LatentAgent("POMDP/Tiger-v0", seed=3).learn(1200))


def test_loaded_without_an_env_it_predicts_but_does_not_learn(shopper, tmp_path):
    shopper.save(path := tmp_path / "agent.npz")
    loaded = LatentAgent.load(path)
    assert loaded.model.digest == shopper.model.digest
    assert evaluate(loaded, "POMDP/Shopping-v0", 20).mean == evaluate(shopper, "POMDP/Shopping-v0", 20).mean
    with pytest.raises(ValueError, match="without an env"):
        loaded.learn(1)
    with pytest.raises(ValueError, match="was saved with"):
        LatentAgent.load(path, "POMDP/Tiger-v0")


def test_before_its_first_fit_it_has_a_model_and_acts():
    agent = LatentAgent("POMDP/Tiger-v0", seed=0)
    assert (agent.model.n_states, agent.diagnose(), agent.episodes.n_steps) == (1, {}, 0)
    assert np.isfinite(evaluate(agent, "POMDP/Tiger-v0", 2).mean)


def test_it_fits_at_round_numbers_of_steps():
    assert [next_fit(steps) for steps in (0, 1000, 25_000, 249_999, 800_000)] == [
        1000,
        1250,
        30_000,
        250_000,
        10**6,
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: LatentAgent("Pendulum-v1"), "Discrete actions"),
        (lambda: LatentAgent("POMDP/Tiger-v0", gamma=2), "gamma is 2"),
        (lambda: LatentAgent("POMDP/Tiger-v0", max_states=5000), "limit is 1,024"),
        (lambda: LatentAgent("POMDP/Tiger-v0").learn(10**8), "up to 10,000,000"),
        (lambda: LatentAgent("POMDP/Tiger-v0").predict(0, (np.ones((1, 1)), [7])), "the state should be"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_run_has_curves_an_agent_and_a_model_file(tmp_path):
    (run,) = train(
        "Tiger", "latent", steps=2000, max_states=3, episodes=10, evaluations=2, out=tmp_path
    ).itertuples()
    agent, _ = load_run(run.folder)
    assert (agent.num_timesteps, agent.max_states) == (2000, 3)
    assert load_pomdp(run.folder / "fitted.npz").digest == agent.model.digest
    assert "latent/states" in (run.folder / "progress.csv").read_text()


def test_it_does_not_load_torch():
    code = "import sys; from agents import LatentAgent; from agents.latent import fit_pomdp, read_log"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'torch' not in sys.modules"], check=True)


class Odometer(gym.Env):
    """Shows its time, with no randomness and no time limit, from a list that only `reset` empties."""

    observation_space, action_space = gym.spaces.Discrete(11), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.trip = []
        return 0, {}

    def step(self, action):
        self.trip.append(action)
        return len(self.trip), 0.0, len(self.trip) == 10, False, {}


class NoisyReward(gym.RewardWrapper):
    """Its generator is its own, so no seed decides its episodes."""

    def __init__(self, env):
        super().__init__(env)
        self.noise = np.random.default_rng(0)

    def reward(self, reward):
        return reward + self.noise.normal()


@pytest.mark.parametrize(
    "use", [lambda agent: evaluate(agent, agent.env, 3), lambda agent: agent.env.reset()]
)
@pytest.mark.parametrize("make", [Odometer, Password, lambda: gym.Wrapper(gym.make("POMDP/Tiger-v0"))])
def test_using_its_env_between_two_calls_changes_nothing(make, use):
    use(agent := LatentAgent(make(), seed=0).learn(14))
    assert_same(agent.learn(20), LatentAgent(make(), seed=0).learn(34))


def test_an_episode_that_cannot_be_played_again_is_cut_short_and_kept():
    agent = LatentAgent(NoisyReward(Odometer()), seed=0).learn(14)
    before = agent.episodes
    agent.env.reset()
    after = agent.learn(20).episodes
    assert after.lengths.tolist() == [10, 4, 10, 10]
    assert after.observations.tolist() == [time for n in after.lengths for time in range(1, n + 1)]
    assert after.rewards[:14].tolist() == before.rewards.tolist()


def test_an_undisturbed_env_takes_no_step_twice():
    agent = LatentAgent(NoisyReward(Odometer()), seed=0).learn(14).learn(20)
    assert agent.episodes.rewards.tolist() == np.random.default_rng(0).normal(size=34).tolist()


@pytest.mark.parametrize("steps", [900, 1200])
def test_the_model_uses_every_step(steps, tmp_path):
    class LatePrize(gym.RewardWrapper):
        calls = 0

        def reward(self, reward):
            self.calls += 1
            return 1000.0 * (self.calls == steps)

    agent = LatentAgent(LatePrize(Odometer()), seed=0).learn(steps)
    assert agent.model.outcomes.reward.max() == 1000
    agent.save(tmp_path / "agent")
    assert LatentAgent.load(tmp_path / "agent").model.digest == agent.model.digest


def test_a_run_that_ends_between_two_fits_has_learned(tmp_path):
    (run,) = train("LoadUnload", "latent", steps=900, episodes=50, evaluations=0, out=tmp_path).itertuples()
    assert run.return_mean > 4  # the planner gets 4.5, and no blind policy 2


@pytest.mark.parametrize(("wrap", "exact"), [(lambda env: env, True), (NoisyReward, False)])
def test_only_a_run_on_our_own_env_claims_to_continue_exactly(wrap, exact):
    recipe = SimpleNamespace(make=lambda: wrap(gym.make("POMDP/Tiger-v0")))
    assert LatentAlgorithm("latent", recipe, LatentSettings(), 0, 100, "cpu", {}).exact == exact


def test_its_tracker_forecasts_as_its_model_does(shopper):
    env, model, tracker = gym.make("POMDP/Shopping-v0"), shopper.model, shopper.tracker
    state = tracker.start([env.reset(seed=1)[0]])
    for action in range(env.action_space.n):
        forecast, belief = tracker.forecast(state, [action]), state[0] / state[0].sum(dtype=float)
        np.testing.assert_allclose(
            forecast.observations[0], model.predict_observation(belief, action), atol=1e-3
        )
        assert forecast.rewards[0] == pytest.approx(belief @ model.expected_reward[:, action], abs=0.01)
        state = tracker.update(state, [action], [env.step(action)[0]])
