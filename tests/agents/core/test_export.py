"""Each exported file plays beside `predict`, along episodes of random actions."""

import runpy
import subprocess
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from agents import PASQL, InformedQ, LatentAgent, PredictiveQ, RecurrentA2C, evaluate, export
from agents.memory import Memory
from agents.planning import FiniteStateController, OnlinePlanner, solve
from agents.tabular import Window
from examples.gated_cell import GatedCell
from pomdp_gym import POMDPEnv, make_model
from tests.simulators import Workshop
from tests.small_models import tiger_model

SYMBOLS = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Discrete(2)])
MIXED = spaces.Dict(gauge=spaces.Box(-9, 9, (2,)), lamp=spaces.Discrete(3, start=1))
TWO_PARTS = spaces.MultiDiscrete([2, 3], start=[1, 0])


class Noise(gym.Env):
    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return (
            self.observation_space.sample(),
            self.np_random.normal(),
            self.np_random.random() < 0.1,
            False,
            {},
        )


class MaskedNoise(Noise):
    def action_masks(self):
        sizes = self.action_space.nvec if self.action_space.shape else [self.action_space.n]
        return np.concatenate([np.arange(size) != self.np_random.integers(size + 1) for size in sizes])


class Gauges(gym.Env):
    """Name a hidden bit. Two gauges share their noise, and one is often missing."""

    observation_space, action_space = spaces.Box(-20, 20, (2,)), spaces.Discrete(2, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = self.np_random.integers(2)
        return self.seen(), {}

    def seen(self):
        shared, own, gap = self.np_random.normal(size=3)
        return np.array([self.bit + shared + own / 2, shared if gap < 0.5 else np.nan], np.float32)

    def step(self, action):
        reward = float((action - 1 == self.bit) != (self.np_random.random() < 0.2))
        return self.seen(), reward, self.np_random.random() < 0.15, False, {}


class OnnxPolicy:
    """A rule around onnxruntime, which takes the likeliest actions."""

    def __init__(self, path):
        self.session = onnxruntime.InferenceSession(path)
        types = {"float": np.float32, "double": float}
        self.feed = {
            each.name: np.zeros(each.shape, types.get(each.type[7:-1], each.type[7:-1]))
            for each in self.session.get_inputs()
        }

    def start(self, observation, **masks):
        return self.step(0, observation, 0, first=True, **masks)

    def step(self, action, observation, reward, first=False, **masks):
        given = {"action": action, "reward": reward, "first": first, **masks}
        if isinstance(observation, dict | tuple):
            parts = observation.items() if isinstance(observation, dict) else enumerate(observation)
            given |= {f"observation.{key}": part for key, part in parts}
        else:
            given["observation"] = observation
        for name, value in given.items():
            self.feed[name][0] = np.transpose(value, (2, 0, 1)) if np.ndim(value) == 3 else value
        action, _, *memory = self.session.run(None, self.feed)
        self.feed |= {f"memory_{i}": each for i, each in enumerate(memory)}
        return action[0]


def deep(env, kind=RecurrentA2C, **settings):
    agent = kind("MlpLstmPolicy", env, seed=0, hidden_size=8, **settings)
    for parameter in agent.policy.parameters():  # so that every weight bears on the action
        parameter.data += (0.7 if parameter.ndim > 1 else 0.1) * torch.randn_like(parameter)
    return agent, env


def normalized():
    envs = VecNormalize(DummyVecEnv([lambda: Noise(MIXED, spaces.Box(-9, 9, (2,)))]), norm_obs_keys=["gauge"])
    envs.obs_rms["gauge"].update(np.random.default_rng(0).normal(3, 5, (9, 2)))
    return deep(envs, cell="mingru")[0], envs.venv.envs[0]


def renamed_plan():
    model = make_model("Tiger", episodic=True)
    other = replace(model, action_names=("open-left", "open-right", "listen"))
    order = np.array([2, 0, 1])[model.outcomes.action]
    env = POMDPEnv(replace(other, outcomes=model.outcomes._replace(action=order)))
    return solve(model, horizon=4).for_env(env), env


def on_own_env(agent):
    return agent, agent.env


def tiger():
    return gym.make("POMDP/Tiger-v0", max_episode_steps=9)


def informed():
    env = gym.wrappers.TimeLimit(POMDPEnv(Workshop()), 6)
    env.action_masks = env.unwrapped.action_masks
    agent = InformedQ(env, seed=0, filter_size=8, q_size=8)
    generator = torch.Generator().manual_seed(0)
    for parameter in agent.networks.parameters():
        parameter.data = parameter.data + (parameter.ndim > 1) * torch.randn(
            parameter.shape, generator=generator
        )
    return agent, env


AGENTS = {
    "informed": informed,
    "plan": renamed_plan,
    "controller": lambda: (FiniteStateController([0, 2, 1], [[1, 2], [0, 0], [0, 0]]), tiger()),
    "pasql": lambda: on_own_env(
        PASQL(MaskedNoise(SYMBOLS, spaces.Discrete(3, start=2)), 2, agent_state=Window(2), seed=0).learn(3000)
    ),
    "latent": lambda: on_own_env(LatentAgent(tiger(), seed=0).learn(1000)),
    "latent sensors": lambda: on_own_env(LatentAgent(Gauges(), seed=0, previous_reward=True).learn(1000)),
    "lstm": lambda: deep(MaskedNoise(MIXED, TWO_PARTS), previous_reward=True),
    "gru": lambda: deep(Noise(SYMBOLS, spaces.MultiBinary(3)), cell="gru", n_layers=2),
    "lru": lambda: deep(Noise(MIXED, spaces.Discrete(5)), PredictiveQ, cell="lru"),
    "counts": lambda: deep(MaskedNoise(spaces.MultiDiscrete([3] * 10), spaces.Discrete(10)), PredictiveQ),
    "mingru": normalized,
    "delta": lambda: deep(Noise(MIXED, spaces.Discrete(4, start=3)), cell="delta"),
    "transformer": lambda: deep(Noise(MIXED, TWO_PARTS), cell="transformer", cell_kwargs={"window": 3}),
    "own cell": lambda: deep(Noise(spaces.Box(0, 255, (36, 40, 3), np.uint8), TWO_PARTS), cell=GatedCell),
}


def check_beside_predict(agent, env, policy):
    env.action_space.seed(0)
    scaling = getattr(agent, "get_vec_normalize_env", lambda: None)()
    (observation, _), state, taken, reward, actions = env.reset(seed=0), None, None, None, set()
    for _ in range(120):
        masks = {"action_masks": env.action_masks()} if hasattr(env, "action_masks") else {}
        shown = scaling.normalize_obs(observation) if scaling else observation
        if state is None:
            found = policy.start(observation, **masks)
        else:
            found = policy.step(taken, observation, reward, **masks)
        expected, state = agent.predict(shown, state, deterministic=True, **masks)
        np.testing.assert_allclose(found, expected, atol=1e-4)
        actions.add(str(expected))
        taken = env.action_space.sample() if env.action_space.np_random.random() < 0.3 else expected
        observation, reward, terminated, truncated, _ = env.step(taken)
        if hasattr(state, "actions"):
            state = agent.with_reward(state._replace(actions=taken), reward)
        else:
            state = agent.with_reward(agent.policy.with_action(state, taken), reward)
        if terminated or truncated:
            (observation, _), state = env.reset(), None
    assert len(actions) > 1


def exported(agent, folder):
    export(agent, folder / "policy.py")
    return runpy.run_path(folder / "policy.py")["Policy"]


@pytest.mark.parametrize("name", AGENTS)
def test_the_python_file_acts_as_predict_does(name, tmp_path):
    agent, env = AGENTS[name]()
    check_beside_predict(agent, env, exported(agent, tmp_path)(deterministic=True))


@pytest.mark.parametrize("name", ["plan", "lstm", "own cell", "informed"])
def test_the_onnx_file_acts_as_predict_does(name, tmp_path):
    agent, env = AGENTS[name]()
    export(agent, tmp_path / "policy.onnx")
    check_beside_predict(agent, env, OnnxPolicy(tmp_path / "policy.onnx"))


def test_the_file_samples_as_the_agent_does(tmp_path):
    agent = PASQL(tiger(), temperature=2)
    agent.q[0, 2] = 2 * np.log([1, 3, 6])
    policy = exported(agent, tmp_path)(seed=0)
    assert np.bincount([policy.start(2) for _ in range(3000)]) / 3000 == pytest.approx(
        [0.1, 0.3, 0.6], abs=0.03
    )


def test_the_file_is_a_rule_that_needs_only_numpy_and_names_misuse(tmp_path):
    plan = solve(tiger_model(), iterations=10)
    kind = exported(plan, tmp_path)
    np.testing.assert_array_equal(evaluate(kind, tiger(), 20).returns, evaluate(plan, tiger(), 20).returns)
    program = "import sys, policy; policy.Policy().start(2); assert not {'torch', 'agents'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    policy = kind()
    with pytest.raises(ValueError, match="call start"):
        policy.step(0, 0, -1)
    assert policy.start(2, action_masks=[0, 1, 0]) == 1
    for arguments, message in [
        ((3, 0), "action 3"),
        ((0, -1), "-1"),
        ((0, 0.5), "0.5"),
        ((0, 2), "impossible"),
    ]:
        with pytest.raises(ValueError, match=message):
            policy.step(*arguments)
    with pytest.raises(FileExistsError):
        export(plan, tmp_path / "policy.py")


class Written(Memory):
    def __init__(self, input_size, hidden_size, function):
        super().__init__(input_size, hidden_size)
        self.linear, self.function = torch.nn.Linear(input_size, hidden_size), function

    def initial_state(self, n):
        return torch.zeros(n, self.hidden_size)

    def step(self, x, state):
        h = self.function(self.linear(x) + state / 2)
        return h, h


def many_operations(h):
    f, square = torch.nn.functional, h.view(-1, 2, 4)
    order = (h > 0).long()
    terms = [
        f.gelu(h, approximate="tanh") + f.silu(h) + f.softplus(h) + f.elu(h) + f.log_softmax(h, 1),
        h.cumsum(1).sin() * h.cos().sign() + h.floor() % 3 + (h.abs() + 1).reciprocal().log().expm1(),
        h.gather(1, order) + h.index_select(1, torch.arange(8).flip(0)) + h.mean(1, keepdim=True),
        (square.mT @ square).amin(1).repeat_interleave(2, 1) * ((h <= 1) | (h != 0) & ~(h >= 2)),
    ]
    return torch.stack(terms).sum(0).tanh()


def test_a_users_cell_may_use_the_common_operations(tmp_path):
    agent, env = deep(
        Noise(MIXED, spaces.Box(-9, 9, (2,))), cell=Written, cell_kwargs={"function": many_operations}
    )
    check_beside_predict(agent, env, exported(agent, tmp_path)(deterministic=True))


def first_row_only(h):
    """numpy would spread this index over both rows."""
    return h.view(-1, 2, 4).scatter(2, (h[:, None, :1] > 0).long(), 5.0).flatten(1)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda h: h if h.sum() > -1e9 else -h, "cannot be traced"),
        (lambda h: h.sort().values, r"sort.*\.onnx"),
        (first_row_only, "other numbers"),
    ],
)
def test_a_cell_without_a_faithful_numpy_form_is_refused(function, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        export(deep(tiger(), cell=Written, cell_kwargs={"function": function})[0], tmp_path / "a.py")
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_exported_is_named(tmp_path):
    with pytest.raises(ValueError, match="OnlinePlanner cannot be exported"):
        export(OnlinePlanner(tiger_model()), tmp_path / "a.py")
    with pytest.raises(ValueError, match="should end in"):
        export(PASQL(tiger()), tmp_path / "a.pt")
