import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit, TransformAction, TransformObservation, TransformReward
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agents import PASQL, TrackerObservation, evaluate
from agents.tabular import Controller, Window, greedy, policy_value
from agents.tabular.build import build_pasql
from agents.tabular.settings import PASQLSettings
from pomdp_gym import POMDP, POMDPEnv
from pomdp_gym.wrappers import StateObservation, WindowObservation

pytestmark = pytest.mark.filterwarnings("ignore::agents.tabular.UnvisitedWarning")

SIX_STATES = "POMDP/PASQL-v0"
CONTROLLER = Controller([[[0, 1], [2, 1]], [[2, 2], [0, 1]], [[1, 0], [0, 2]]], initial=[1, 2])


def bandit(*rewards):
    ones = np.ones((len(rewards), 1, 1))
    return POMDPEnv(POMDP.from_arrays(ones, ones, [rewards], discount=0.5, initial_observation=[[1]]))


@pytest.mark.parametrize("p", [0.2, 0.5, 0.8])
@pytest.mark.parametrize("period", [1, 2])
def test_an_unbroken_trajectory_reaches_the_limit(slides_behavior, period, p):
    env = gym.make(SIX_STATES, max_episode_steps=-1)
    agent = PASQL(env, period, slides_behavior(period, p), seed=100).learn(10**7)
    assert np.abs(agent.q - agent.limit()).max() < 0.05


@pytest.mark.parametrize(
    ("seed", "ending", "time_limit", "options"),
    [
        (0, 0, None, {}),
        (1, 0, None, {"agent_state": Window(2)}),
        (2, 0, 4, {}),
        (3, 0, None, {"temperature": 0.5}),
        (4, 0.2, None, {"agent_state": CONTROLLER, "gamma": 0.5}),
        (5, 0.1, 5, {"agent_state": Window(2, include_actions=False), "step_exponent": 0.8}),
    ],
)
def test_random_models_reach_their_limits(random_model, seed, ending, time_limit, options):
    env = POMDPEnv(random_model(seed, ending))
    env = env if time_limit is None else TimeLimit(env, time_limit)
    shape = PASQL(env, 3, **options).q.shape
    behavior = np.random.default_rng(seed).dirichlet([8, 8], shape[:2])
    agent = PASQL(env, 3, behavior, seed=100, **options).learn(3 * 10**6)
    distance = np.nanmax(np.abs(agent.q - agent.limit()))
    assert distance < 0.03
    assert agent.diagnose()["pasql/limit_distance"] == distance


def test_frozen_lake_approaches_value_iteration():
    env, gamma = gym.make("FrozenLake-v1"), 0.9
    optimal = np.zeros((16, 4))
    for _ in range(300):
        value = optimal.max(axis=1)
        for s, a in np.ndindex(16, 4):
            optimal[s, a] = sum(
                p * (r + gamma * value[s2] * (not end)) for p, s2, r, end in env.unwrapped.P[s][a]
            )
    agent = PASQL(env, gamma=gamma, seed=100)
    errors = [np.abs(agent.learn(steps).q[0] - optimal).mean() for steps in (5_000, 195_000)]
    assert errors[1] < min(errors[0] / 2, optimal.mean() / 5)


def test_blackjack_learns_to_beat_chance():
    env = gym.make("Blackjack-v1")
    agent = PASQL(env, gamma=1, seed=100).learn(15_000)
    assert agent.predict((20, 10, 0))[0] == 0  # stick
    assert evaluate(agent, env, 1000).mean > -0.25  # a random policy gets −0.39


@pytest.mark.parametrize("view", [lambda env: env, lambda env: WindowObservation(env, 2), StateObservation])
@pytest.mark.parametrize("options", [{}, {"epsilon": 0.3, "step_size": 0.1}, {"temperature": 0.2}])
def test_both_loops_take_the_same_steps(random_model, view, options):
    def env():
        return view(TimeLimit(POMDPEnv(random_model(0, ending=0.1, shows_start=False)), 7))

    fast, slow = (PASQL(e, 3, seed=1, **options).learn(2000) for e in (env(), gym.Wrapper(env())))
    assert fast.compiled and not slow.compiled
    assert np.array_equal(fast.visits, slow.visits)
    assert np.allclose(fast.q, slow.q, rtol=1e-12)
    assert fast.training_return == pytest.approx(slow.training_return)


@pytest.mark.parametrize("agent_state", [CONTROLLER, Window(3), Window(1), Window(2, include_actions=False)])
def test_both_loops_keep_the_same_agent_state(agent_state):
    envs = gym.make(SIX_STATES), gym.Wrapper(gym.make(SIX_STATES))
    fast, slow = (PASQL(env, 2, agent_state=agent_state, seed=1).learn(2500) for env in envs)
    assert np.allclose(fast.q, slow.q, rtol=1e-12)


@pytest.mark.parametrize("include_actions", [True, False])
def test_a_window_is_numbered_like_the_wrapper(include_actions):
    wrapped = gym.Wrapper(WindowObservation(gym.make("POMDP/Tiger-v0"), 2, include_actions))
    own = PASQL("POMDP/Tiger-v0", agent_state=Window(2, include_actions), seed=0)
    assert np.allclose(PASQL(wrapped, seed=0).learn(1000).q, own.learn(1000).q)


def test_a_users_wrapper_is_obeyed():
    plain = PASQL(SIX_STATES, seed=0).learn(1000)
    doubled = PASQL(TransformReward(gym.make(SIX_STATES), lambda r: 2 * r), seed=0).learn(1000)
    assert np.allclose(doubled.q, 2 * plain.q)
    with pytest.raises(ValueError, match="foreign wrappers"):
        doubled.limit()


def test_spaces_that_do_not_count_from_zero():
    env = TransformObservation(gym.make(SIX_STATES), lambda y: y - 5, gym.spaces.Discrete(2, start=-5))
    env = TransformAction(env, lambda a: a - 3, gym.spaces.Discrete(2, start=3))
    shifted, plain = (PASQL(e, 2, agent_state=Window(2), seed=0).learn(1000) for e in (env, SIX_STATES))
    assert np.allclose(shifted.q, plain.q)
    returns = [
        evaluate(a, e, 2, horizon=50).returns for a, e in [(shifted, env), (plain, gym.Wrapper(plain.env))]
    ]
    assert np.array_equal(*returns)


def test_step_sizes():
    # One action pays 1 and γ is 0.5, so each target is 1 + Q / 2.
    assert PASQL(bandit(1), step_size=0.1).learn(2).q.item() == pytest.approx(0.1 + 0.1 * 0.95)
    assert PASQL(bandit(1)).learn(2).q.item() == pytest.approx(1 + 0.5 / 1.5)
    assert PASQL(bandit(1), step_exponent=0.7).learn(2).q.item() == pytest.approx(1 + 0.5 / 1.5**0.7)


@pytest.mark.parametrize(
    ("rewards", "options", "shares"),
    [
        ((0, 1, 0), {"behavior": [[[0.7, 0, 0.3]]]}, [0.7, 0, 0.3]),
        ((0, 1, 0), {"epsilon": 0.3}, [0.1, 0.8, 0.1]),
        ((0, -1, 0), {"epsilon": 0}, [0.5, 0, 0.5]),
    ],
)
def test_actions_follow_the_behavior(rewards, options, shares):
    agent = PASQL(bandit(*rewards), seed=0, **options).learn(100_000)
    assert agent.visits.ravel() / 100_000 == pytest.approx(shares, abs=0.01)


@pytest.mark.parametrize(
    "options", [{}, {"agent_state": Window(2)}, {"agent_state": CONTROLLER, "temperature": 0.3}]
)
def test_predict_plays_the_learned_policy(random_model, options):
    model = random_model(3, ending=0.05)
    env = TimeLimit(POMDPEnv(model), 8)
    agent = PASQL(env, 3, seed=0, **options).learn(500)
    exact = policy_value(model, agent.policy, agent.agent_state, horizon=8)
    result = evaluate(agent, env, 20_000)
    assert result.mean == pytest.approx(exact, abs=4 * result.stderr)
    assert agent.diagnose()["pasql/exact_return"] == pytest.approx(exact)


def test_predict_restarts_the_phase_and_takes_an_overridden_action():
    agent = PASQL(SIX_STATES, 3, agent_state=CONTROLLER, seed=0).learn(1000)
    _, state = agent.predict(np.array([0, 0]))
    actions, state = agent.predict(np.array([1, 1]), state._replace(actions=[1, 1]), np.array([False, True]))
    phase, z = state.beliefs.T
    assert (phase.tolist(), z.tolist()) == ([1, 0], [CONTROLLER.update[1][1][1], 2])
    assert np.array_equal(actions, greedy(agent.q)[phase, z])
    for observation in (2, -1, 0.5, [[0]]):
        with pytest.raises(ValueError, match="observation"):
            agent.predict(observation)


def test_learning_restarts_the_episode_after_someone_else_used_the_env():
    env = gym.Wrapper(gym.make(SIX_STATES))
    agent = PASQL(env, 5, seed=0).learn(3)
    evaluate(agent, env, 1, horizon=4)
    assert agent.learn(1).visits.sum(axis=(1, 2)).tolist() == [2, 1, 1, 0, 0]


def test_seeds():
    first, again, other = (PASQL(SIX_STATES, seed=seed).learn(500).q for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.allclose(first, other)


@pytest.mark.parametrize("wrap", [lambda env: env, gym.Wrapper])
def test_logging_does_not_change_learning(tmp_path, capsys, wrap):
    logged = PASQL(wrap(gym.make(SIX_STATES)), 2, seed=0, tensorboard_log=tmp_path).learn(
        2000, progress_bar=True
    )
    assert np.array_equal(logged.q, PASQL(SIX_STATES, 2, seed=0).learn(2000).q)
    assert "100%" in capsys.readouterr().err
    events = EventAccumulator(str(tmp_path), {"tensors": 0}).Reload()
    assert [event.step for event in events.Tensors("eval/return_mean")] == list(range(40, 2001, 40))
    assert ("pasql/limit_distance" in events.Tags()["tensors"]) == logged.compiled


def test_the_plot_shows_the_iterates_and_the_limit(tmp_path):
    agent = PASQL(SIX_STATES, 2, seed=0).learn(10_500)
    panels = agent.plot_iterates(tmp_path / "iterates.png").axes
    ends = np.reshape([line.get_ydata()[-1] for panel in panels for line in panel.lines], (2, 2, 2, 2))
    assert np.allclose(ends, np.stack([agent.q, agent.limit()], axis=-1))
    assert panels[0].lines[0].get_ydata()[0] == PASQL(SIX_STATES, 2, seed=0).learn(1000).q[0, 0, 0]
    assert (tmp_path / "iterates.png").read_bytes().startswith(b"\x89PNG")


def test_an_epsilon_greedy_agent_has_no_limit():
    agent = PASQL(SIX_STATES, epsilon=0.1, seed=0).learn(100)
    assert "pasql/limit_distance" not in agent.diagnose()
    with pytest.raises(ValueError, match="fixed behavior"):
        agent.limit()


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (SIX_STATES, {"period": 2, "behavior": [[0.2, 0.8], [0.8, 0.2]]}, r"should be \(2, 2, 2\)"),
        (SIX_STATES, {"behavior": [[[0.5, 0.5], [0.5, 0.4]]]}, r"behavior\[0\]\[1\] sums to 0.9"),
        (SIX_STATES, {"behavior": [[[1.5, -0.5], [1, 0]]]}, "at least 0"),
        (SIX_STATES, {"behavior": [[[np.nan, 1], [1, 0]]]}, "holds nan"),
        (SIX_STATES, {"behavior": [[[1], [1, 0]]]}, "equal length"),
        (SIX_STATES, {"period": 1.5}, "period"),
        (SIX_STATES, {"gamma": 1.1}, "gamma"),
        (SIX_STATES, {"step_size": 0}, "step_size"),
        (SIX_STATES, {"period": 10**9}, "the limit is"),
        (SIX_STATES, {"agent_state": Window(10**9)}, "too large"),
        (WindowObservation(gym.make("POMDP/Hallway-v0"), 20), {}, "too large"),
        ("CartPole-v1", {}, "observations; found Box"),
        ("Pendulum-v1", {}, "Discrete actions"),
    ],
)
def test_bad_input(env, options, message):
    with pytest.raises(ValueError, match=message):
        PASQL(env, **options)


def test_settings_build_the_agent_they_describe():
    settings = PASQLSettings(behavior="[[[0.25,0.75], [1, 0]]]", gamma=0.5)
    assert settings == PASQLSettings(behavior=[[[0.25, 0.75], [1.0, 0.0]]], gamma=0.5)
    agent = build_pasql(gym.make(SIX_STATES), settings, 0)
    assert (agent.behavior.tolist(), agent.gamma) == ([[[0.25, 0.75], [1, 0]]], 0.5)
    search = build_pasql(gym.make(SIX_STATES), PASQLSettings(window=2, search=True, trial_steps=100), 0)
    assert (search.agent_state, len(search.learn(350).scores)) == (Window(2), 3)
    with pytest.raises(ValueError, match="JSON"):
        PASQLSettings(behavior="[[[0.5, 0.5]")


def test_imports_stay_light(tmp_path):
    script = (
        "import sys, agents.tabular.settings; assert 'numpy' not in sys.modules;"
        "from agents import PASQL;"
        f"PASQL({SIX_STATES!r}, tensorboard_log=sys.argv[1]).learn(1); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_a_reset_between_two_calls_is_noticed_in_an_env_without_randomness():
    class Ladder(gym.Env):
        observation_space, action_space = gym.spaces.Discrete(6), gym.spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            self.rung = 0
            return 0, {}

        def step(self, action):
            self.rung += 1
            return self.rung, float(self.rung), self.rung == 5, False, {}

    agent = PASQL(Ladder(), seed=0, gamma=0).learn(3)
    agent.env.reset()
    assert agent.learn(5).q.ravel().tolist() == [1, 2, 3, 4, 5, 0]


def test_the_tracker_of_a_window_shows_each_of_its_steps():
    env = gym.make("POMDP/Tiger-v0")
    tracked = TrackerObservation(env, PASQL(env, period=2, agent_state=Window(2)).tracker)
    windowed = WindowObservation(gym.make("POMDP/Tiger-v0"), 2)
    tracked.reset(seed=0), windowed.reset(seed=0)
    for time, action in enumerate([0, 0, 1, 0, 2], 1):
        features, window = tracked.step(action)[0], windowed.step(action)[0]
        assert features[:2].tolist() == [time % 2 == 0, time % 2 == 1]
        assert np.argwhere(features[2:].reshape(2, 4, 4))[:, 1:].ravel().tolist() == window.tolist()
