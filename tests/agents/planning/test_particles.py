from collections import namedtuple
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest

from agents import TrackerObservation
from agents.planning import OnlinePlanner, ParticleBelief
from pomdp_gym import GenerativePOMDP, POMDPEnv
from tests.agents.planning.test_online import NoisyDoors, Secret

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def believed(tracker, observations):
    """The means and the deviations after these observations, with action 0 between them."""
    state = tracker.start(np.array(observations[:1]))
    for observation in observations[1:]:
        state = tracker.update(state, [0], np.array([observation]))
    return np.split(tracker.features(state)[0], 2)


def test_particles_follow_bayes_rule():
    tracker = ParticleBelief(NoisyDoors(), 20_000)
    state = tracker.update(tracker.start(np.zeros((2, 1))), [0, 0], np.array([[0.5], [-1.0]]))
    assert tracker.features(state)[:, 0] == pytest.approx(1 / (1 + np.exp([-1, 2])), abs=0.015)
    assert TrackerObservation(POMDPEnv(NoisyDoors()), tracker).reset()[0] == pytest.approx(0.5, abs=0.02)


def test_particles_recover_when_none_explains_an_observation():
    tracker = ParticleBelief(Secret(), 300)
    state = tracker.start(np.full(10, 10))
    for digits in (range(10), [4] * 10, [7] * 10):  # 300 particles would hold under a third of these numbers
        state = tracker.update(state, [0] * 10, np.array(digits))
    assert tracker.features(state)[:, 0].tolist() == list(range(740, 750))
    with pytest.warns(RuntimeWarning, match="belief of Secret has failed"):
        impossible = tracker.update(state[:1], [0], np.array([10]))
    assert tracker.features(impossible)[0, :2].tolist() == [740, 4]


def test_a_reading_far_from_every_particle_is_a_failure():
    with pytest.warns(RuntimeWarning, match="has failed"):
        believed(ParticleBelief(NoisyDoors(), 20), [[0.0], [15.0]])


def test_the_likelihood_counts_at_a_reset_that_shows_real_numbers():
    class BitAndGauge(GenerativePOMDP):
        n_actions, observation_space = 1, gym.spaces.Box(-1000, 1000, (2,))

        def sample_start(self, rng):
            return self.sample_step(int(rng.integers(2)), 0, rng)[:2]

        def sample_step(self, bit, action, rng):
            return bit, [bit, rng.normal(0, 100)], 0, False

        def likelihood(self, action, bit, observation):
            return float(observation[0] == bit)

    assert believed(ParticleBelief(BitAndGauge()), [[1, 3.0]])[0] == 1


def test_a_placeholder_at_a_reset_says_nothing():
    class Placeholder(NoisyDoors):
        def sample_start(self, rng):
            return int(rng.random() < 0.5), [3.0]

    assert believed(ParticleBelief(Placeholder()), [[3.0]])[0] == pytest.approx(0.5, abs=0.06)


class Fixed(GenerativePOMDP):
    """Four numbers from N(0, 1) never change, and are read with noise."""

    n_actions, observation_space = 1, gym.spaces.Box(-100, 100, (4,))
    pack, unpack = staticmethod(np.array), staticmethod(np.array)

    def __init__(self, noise):
        self.noise = noise

    def sample_start(self, rng):
        return self.pack(rng.normal(size=4).tolist()), np.zeros(4)

    def sample_step(self, state, action, rng):
        return state, self.unpack(state) + self.noise * rng.normal(size=4), 0, False

    def likelihood(self, action, state, observation):
        return np.exp(-0.5 * np.square((observation - self.unpack(state)) / self.noise).sum())


@dataclass(frozen=True)
class Pair:
    first: float
    rest: list


class Nested(Fixed):
    Rest = namedtuple("Rest", "x y")

    def pack(self, numbers):
        return {"a": Pair(numbers[0], [numbers[1]]), "b": self.Rest(*numbers[2:]), "label": 0.5}

    def unpack(self, state):
        assert state["label"] == 0.5
        return np.array([state["a"].first, *state["a"].rest, state["b"].x, state["b"].y])


@pytest.mark.parametrize(("model", "steps"), [(Fixed(0.5), 30), (Fixed(0.05), 5), (Nested(0.2), 2)])
def test_a_fixed_unknown_keeps_its_posterior(model, steps):
    readings = np.array([0.3, -1, 0.8, 0]) + model.noise * np.random.default_rng(0).normal(size=(steps, 4))
    variance = 1 / (1 + steps / model.noise**2)
    mean, deviation = (each[:4] for each in believed(ParticleBelief(model, 400), [np.zeros(4), *readings]))
    assert mean == pytest.approx(variance * readings.sum(axis=0) / model.noise**2, abs=variance**0.5)
    assert deviation == pytest.approx(variance**0.5, rel=0.35)


class Sensors(NoisyDoors):
    observation_space = gym.spaces.Box(-1000, 1000, (200,))

    def sample_start(self, rng):
        return int(rng.random() < 0.5), np.zeros(200)

    def hear(self, side, rng):
        return rng.normal(side, 20, 200)

    def log_density(self, action, side, observation):
        return np.sum(-0.5 * ((observation - side) / 20) ** 2 - np.log(20 * np.sqrt(2 * np.pi)))

    def likelihood(self, action, side, observation):
        return np.exp(self.log_density(action, side, observation))


def test_many_sensors_need_the_logarithm_of_the_likelihood():
    class Logged(Sensors):
        likelihood, log_likelihood = GenerativePOMDP.likelihood, Sensors.log_density

    reading = np.random.default_rng(0).normal(3, 20, 200)
    odds = np.exp((reading - 0.5).sum() / 20**2)
    mean, _ = believed(ParticleBelief(Logged(), 2000), [np.zeros(200), reading])
    assert mean == pytest.approx(odds / (1 + odds), abs=0.03)
    with pytest.raises(ValueError, match="write log_likelihood"):
        believed(ParticleBelief(Sensors(), 10), [np.zeros(200), reading])


def test_a_generator_of_the_simulator_s_own_is_noticed():
    class Unseeded(NoisyDoors):
        def hear(self, side, rng):
            return super().hear(side, np.random.default_rng())

    with pytest.warns(UserWarning, match="no seed will repeat"):
        OnlinePlanner(Unseeded())
