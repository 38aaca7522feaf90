"""Fits to observations that are made of columns."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from agents import LatentAgent, evaluate
from agents.latent import Column, Fit, fit_pomdp, read_log
from agents.latent.sensors.channels import cells_of, log_densities_in_cells
from agents.latent.sensors.choosing import choose_channels
from agents.latent.sensors.shapes import SHAPES
from agents.planning import solve
from benchmarks.systems import Real, System, SystemEnv, machine, radio, with_noise
from pomdp_gym import POMDPEnv, load_pomdp, save_pomdp

pytestmark = pytest.mark.filterwarnings("ignore:these columns were taken")

STAY, MEANS = 0.9, np.array([0.0, 2.0])
CHAIN = System(
    ("wait",), [0.5, 0.5], [[[STAY, 1 - STAY], [1 - STAY, STAY]]], [[0, 0]], (Real("x", MEANS, 1),)
)
CHAIN.shows_first = False


def random_log(system, n, seed=0):
    rng = np.random.default_rng(seed)
    return system.log(with_noise(lambda step: 0, 1.0, len(system.actions), rng), n, rng)


def exact_filter(log):
    """The log-density of each reading of CHAIN, and the chance of the high state after it."""
    logs, highs = [], []
    for _, readings in log.groupby("episode").x:
        belief = np.full(2, 0.5)
        for x in readings:
            joint = np.log(belief @ CHAIN.transition[0]) + norm.logpdf(x, MEANS)
            belief = np.exp(joint - logsumexp(joint))
            logs, highs = [*logs, logsumexp(joint)], [*highs, belief[1]]
    return np.array(logs), np.array(highs)


@pytest.fixture(scope="module")
def chain_fit():
    return fit_pomdp(read_log(random_log(CHAIN, 100)))


def test_on_another_log_the_score_and_the_beliefs_are_those_of_the_true_model(chain_fit):
    later = random_log(CHAIN, 20, seed=1)
    logs, highs = exact_filter(later)
    beliefs = chain_fit.beliefs(read_log(later))
    assert beliefs.shape == (1000, 2) and beliefs.index[51] == (1, 1)
    assert np.abs(beliefs.sub(highs, axis=0)).mean().min() < 0.02
    assert chain_fit.score(read_log(later)) == pytest.approx(logs.mean(), abs=0.01)
    assert chain_fit.log_likelihood == pytest.approx(logs.mean(), abs=3 * chain_fit.standard_error)


@pytest.mark.parametrize(
    "change",
    [
        lambda x, rng: {"constant": 1.5, "flat": rng.random(len(x)), "die": rng.integers(6, size=len(x))},
        lambda x, rng: {"peaks": rng.normal(rng.choice([0, 9], len(x))), "empty": np.nan},
        lambda x, rng: {"copy": 32 - 1.8 * x, "alarm": np.where(x > 1, "on", "off")},
        lambda x, rng: {"noisy_copy": rng.normal(x, 0.2)},
        lambda x, rng: {"x": x + 0.3 * rng.standard_cauchy(len(x))},
        lambda x, rng: {"x": x.mask(rng.random(len(x)) < 0.02, 9999).mask(rng.random(len(x)) < 0.2)},
    ],
    ids=["useless", "two peaks", "copies", "noisy copy", "heavy tails", "spikes and gaps"],
)
def test_an_awkward_sensor_adds_no_state(change):
    log = random_log(CHAIN, 60)
    assert fit_pomdp(read_log(log.assign(**change(log.x, np.random.default_rng(0))))).counts.n_states == 2


def test_a_copy_stands_in_where_its_original_is_missing():
    x = np.random.default_rng(0).normal(size=1000)
    readings = np.column_stack(
        [np.where(np.arange(1000) < 100, np.nan, x), np.where(np.arange(1000) < 800, x, np.nan)]
    )
    channels = choose_channels([Column("x"), Column("copy")], readings, np.zeros(1000, int))
    assert ((cells_of(channels, readings) > 0).sum(axis=1) == 1).all()


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_is_a_density(shape):
    x = np.random.default_rng(0).gamma(2, size=(500, 1))
    channels = choose_channels([Column("x")], x, np.zeros(500, int))
    counts = np.bincount(cells_of(channels, x).ravel() - 1, minlength=len(channels[0].edges) + 1)
    chances = SHAPES[shape](counts[:, None] * 1.0, channels[0])[:, 0]
    grid = np.sinh(np.linspace(-9, 9, 200_001))[:, None]
    density = chances[cells_of(channels, grid).ravel() - 1] * np.exp(log_densities_in_cells(channels, grid))
    assert np.trapezoid(density, grid.ravel()) == pytest.approx(1, abs=0.002)


def test_a_sensor_may_speak_only_after_one_action():
    system = machine()
    system.sensors = (Real("inspection", [[0, 0, 0, 0], [0, 1.5, 3, 4.5], [0, 0, 0, 0]], 1),)
    rng = np.random.default_rng(0)
    log = system.log(with_noise(lambda step: 0, 0.5, 3, rng), 60, rng)
    assert fit_pomdp(read_log(log)).counts.n_states == 4  # 6, if the states had to tell the last action


def test_rewards_alone_can_show_the_states():
    fit = fit_pomdp(read_log(random_log(radio(), 60), observation=[]))
    assert fit.counts.n_states == 3


def test_a_fit_with_sensors_is_saved_solved_and_simulated(tmp_path):
    log = read_log(random_log(machine(), 40))
    fit = fit_pomdp(log, 0.97)
    save_pomdp(fit.model, tmp_path / "model.npz")
    plan = solve(model := load_pomdp(tmp_path / "model.npz"), iterations=5)
    assert evaluate(plan, POMDPEnv(model), 500, horizon=300).mean == pytest.approx(plan.lower, abs=2)
    fit.save(tmp_path / "fit")
    loaded = Fit.load(tmp_path / "fit")
    assert (loaded.model.digest, loaded.score(log)) == (fit.model.digest, fit.score(log))
    with pytest.raises(ValueError, match="not a saved LatentAgent"):
        LatentAgent.load(tmp_path / "fit")


def test_another_log_is_matched_by_column_name(chain_fit):
    later = random_log(CHAIN, 3, seed=1)
    wider = later.assign(other="a")[["episode", "action", "other", "x", "reward"]]
    assert chain_fit.score(read_log(wider)) == chain_fit.score(read_log(later))
    with pytest.raises(ValueError, match="lacks the fit's column 'x'"):
        chain_fit.score(read_log(later.rename(columns={"x": "y"})))
    rounded = pd.DataFrame({"episode": 0, "action": "wait", "x": [0, 2, 2], "reward": 0})
    assert chain_fit.score(read_log(rounded)) == chain_fit.score(read_log(rounded, real="x"))


class Gauges(gym.ObservationWrapper):
    """The machine's first sensor, and a lamp that says nothing."""

    def __init__(self, env):
        super().__init__(env)
        parts = gym.spaces.Box(-np.inf, np.inf, (1,), np.float64), gym.spaces.Discrete(2, start=3)
        self.observation_space = gym.spaces.Dict(panel=gym.spaces.Tuple(parts))

    def observation(self, observation):
        return {"panel": (observation[:1], 3 + int(observation[2] > 45))}


def test_the_agent_learns_from_nested_observations_and_goes_on_from_its_file(tmp_path):
    def make():
        return Gauges(SystemEnv(machine()))

    agent = LatentAgent(make(), seed=0, gamma=0.97, max_states=6).learn(1130)
    agent.save(tmp_path / "agent")
    loaded = LatentAgent.load(tmp_path / "agent", make())
    np.testing.assert_equal(loaded.learn(870).state_dict(), agent.learn(870).state_dict())
    assert evaluate(agent, make(), 20, discount=0.97).mean > 8  # blind play earns -38, and the planner 19


def test_previous_reward_lets_the_agent_use_what_only_rewards_show():
    system = radio()
    system.sensors = (Real("static", [0, 0, 0], 1),)
    agent = LatentAgent(SystemEnv(system), seed=0, gamma=0.95, max_states=4, previous_reward=True).learn(2000)
    assert evaluate(agent, SystemEnv(system), 60, discount=0.95).mean > system.blind_return() + 8
    _, state = agent.predict(np.zeros(1))
    with pytest.raises(ValueError, match="with_reward"):
        agent.predict(np.zeros(1), state)


def test_too_many_columns_are_refused():
    env = SystemEnv(machine())
    env.observation_space = gym.spaces.Box(0, 1, (65,))
    with pytest.raises(ValueError, match="65 columns; the limit is 64"):
        LatentAgent(env)
