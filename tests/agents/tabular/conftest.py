import numpy as np
import pytest

from pomdp_gym.model import POMDP, Outcome


@pytest.fixture
def random_model():
    """Makes a dense model whose observation and reward depend on the whole transition."""

    def make(seed, ending=0.0, shows_start=True, states=3, discount=0.8):
        rng = np.random.default_rng(seed)

        def rules(state, action):
            probabilities = rng.dirichlet(np.full(states * 2, 0.7)).reshape(states, 2)
            for (arrival, observation), probability in np.ndenumerate(probabilities):
                reward = rng.uniform(-1, 1)
                yield Outcome(arrival, observation, probability * (1 - ending), reward)
                yield Outcome(arrival, observation, probability * ending, reward + 1, terminal=True)

        return POMDP.from_rules(
            rules,
            states=states,
            actions=2,
            observations=2,
            start=rng.dirichlet(np.ones(states)),
            discount=discount,
            initial_observation=rng.dirichlet(np.ones(2), states) if shows_start else None,
        )

    return make


@pytest.fixture
def slides_behavior():
    """Makes the slides' behavior whose first entry is p: 0.2, 0.5 and 0.8 give μ1, μ2 and μ3."""

    def make(period, p):
        first_action = np.array([[p, 1 - p], [1 - p, p]])[:period]
        return np.stack([first_action, 1 - first_action], axis=-1)

    return make
