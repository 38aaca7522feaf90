"""Small random models, and slow obvious versions of what the package computes on them."""

from collections import defaultdict

import numpy as np
from scipy import stats

from pomdp_gym.model import POMDP, Outcome


def tangled_model(seed=0, observed_start=False, episodic=False, discount=0.9):
    """A model whose observations, rewards and restarts depend on the whole of (s, a, s', o)."""
    rng = np.random.default_rng(seed)

    def rules(state, action):
        for p in rng.dirichlet(np.ones(rng.integers(1, 7))):
            yield Outcome(rng.integers(4), rng.integers(3), p, rng.normal(), restart=rng.random() < 0.25)

    model = POMDP.from_rules(
        rules,
        states=4,
        actions=2,
        observations=3,
        start=np.append(rng.dirichlet(np.ones(3)), 0),
        discount=discount,
        initial_observation=rng.dirichlet(np.ones(3), 4) if observed_start else None,
    )
    return model.episodic() if episodic else model


def outcomes_from(model, state, action):
    """(next state, observation, probability, reward, terminal), by a scan of every outcome."""
    rows = zip(*(column.tolist() for column in model.outcomes), strict=True)
    return [(s2, o, p, r, end) for s, a, s2, o, p, r, _, end in rows if (s, a) == (state, action)]


def enumerated_belief(model, first_observation, steps):
    """The belief after steps of (action, observation, terminated), by listing every path of states."""
    seen = model.initial_observation
    paths = [(s, p * (1 if seen is None else seen[s, first_observation])) for s, p in enumerate(model.start)]
    for action, observation, terminated in steps:
        paths = [
            (s2, weight * p)
            for s, weight in paths
            for s2, o, p, _, end in outcomes_from(model, s, action)
            if (o, end) == (observation, terminated)
        ]
    belief = np.zeros(model.n_states)
    for state, weight in paths:
        belief[state] += weight
    return belief / belief.sum()


def fit_to_model(model, transitions):
    """The chi-squared p-value of (s, a, s', o, r, terminated) samples under the model."""
    counts = defaultdict(lambda: defaultdict(int))
    for state, action, *outcome in transitions:
        counts[state, action][tuple(outcome)] += 1
    statistic = freedom = 0
    for (state, action), seen in counts.items():
        n = sum(seen.values())
        expected = {(s2, o, r, end): n * p for s2, o, p, r, end in outcomes_from(model, state, action)}
        assert set(seen) <= set(expected)
        statistic += sum((seen[outcome] - e) ** 2 / e for outcome, e in expected.items())
        freedom += len(expected) - 1
    return stats.chi2.sf(statistic, freedom)


def tiger_model(discount=0.95):
    """Kaelbling, Littman and Cassandra's tiger: listen, open left, open right."""
    half = np.full((2, 2), 0.5)
    return POMDP.from_arrays(
        transition=[np.eye(2), half, half],
        observation=[[[0.85, 0.15], [0.15, 0.85]], half, half],
        reward=[[-1, -100, 10], [-1, 10, -100]],
        discount=discount,
    )


class RandomAgent:
    def __init__(self, n_actions):
        self.n_actions = n_actions

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        return np.random.randint(self.n_actions, size=len(episode_start)), None  # noqa: NPY002
