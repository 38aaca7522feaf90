"""The memory tasks, against their rules as written out here for one history at a time."""

from collections import defaultdict
from itertools import combinations, product

import gymnasium as gym
import numpy as np
import pytest

from pomdp_gym import make_model
from pomdp_gym.domains.memory import TASKS, Count, Delay, Evidence, KeyRecall, NBack, Shells

# Each of these lists every way in which an episode can go: its probability, observations and last answer.


def delay():
    for cue, *others in product(range(4), *[range(4, 8)] * 5):
        yield 4.0**-6, (*others[:3], cue, *others[3:]), cue


def n_back():
    for symbols in product(range(4), repeat=4):
        yield 4.0**-4, symbols, symbols[-3]


def key_recall():
    for start in product(range(4), repeat=2):
        for steps in product(product(range(2), range(4), range(2)), repeat=3):
            table = dict(enumerate(start)) | {key: value for key, value, _ in steps}
            yield 16.0**-4, steps, table[steps[-1][2]]


def count():
    for steps in product((-1, 0, 1), repeat=6):
        yield 3.0**-6, tuple(step + 1 for step in steps), max(-3, min(3, sum(steps))) + 3


def shells():
    swaps = list(combinations(range(4), 2))
    for ball, *chosen in product(range(4), *[range(6)] * 3):
        cups = [cup == ball for cup in range(4)]
        for i, j in (swaps[each] for each in chosen):
            cups[i], cups[j] = cups[j], cups[i]
        yield 1 / 4 / 6**3, (ball, *(4 + each for each in chosen)), cups.index(True)


def evidence():
    for states, seen in product(product(range(4), repeat=3), repeat=2):
        moves = [4 / 5 if states[t] == states[t + 1] else 1 / 15 for t in range(2)]
        readings = [1 / 2 if state == each else 1 / 6 for state, each in zip(states, seen, strict=True)]
        yield np.prod([1 / 4, *moves, *readings]), seen, states[-1]


CASES = [
    (Delay(2), delay),
    (NBack(2, length=4), n_back),
    (KeyRecall(2, length=3), key_recall),
    (Count(6), count),
    (Shells(3), shells),
    (Evidence(5, length=3), evidence),
]
cases = pytest.mark.parametrize(("task", "ways"), CASES, ids=[ways.__name__ for _, ways in CASES])


def joint(task, ways, last_only=False):
    """What was seen, and its joint probability with each answer."""
    found = defaultdict(lambda: np.zeros(task.n_actions))
    for probability, observations, answer in ways():
        found[observations[-1] if last_only else observations][answer] += probability
    return np.array(list(found)), np.array(list(found.values()))


@cases
def test_the_posterior_the_guess_and_the_best_returns_are_those_of_enumeration(task, ways):
    histories, full = joint(task, ways)
    state = task.tracker.start(histories[:, 0])
    for t in range(1, task.length):
        state = task.tracker.update(state, None, histories[:, t])
    for found in (task.posterior(state), task.posteriors(histories.swapaxes(0, 1))[-1]):
        np.testing.assert_allclose(found, full / full.sum(1, keepdims=True), atol=1e-12)
    assert task.tracker.features(state).shape == (len(histories), task.tracker.size)

    latest, blind = joint(task, ways, last_only=True)
    np.testing.assert_allclose(task.guess(latest), blind / blind.sum(1, keepdims=True), atol=1e-12)

    last_step = np.subtract(task.known_returns(None, 0.5), task.known_returns(task.length - 1, 0.5))
    expected = 1 / task.n_actions, blind.max(1).sum(), full.max(1).sum()
    sampled = isinstance(task, Evidence)
    np.testing.assert_allclose(last_step * 2 ** (task.length - 1), expected, atol=1e-3 if sampled else 1e-12)


@cases
def test_the_simulator_draws_histories_and_pays_answers_as_enumeration_says(task, ways):
    (histories, full), n, rng = joint(task, ways), 200_000, np.random.default_rng(0)
    states, observations = task.sample_starts(n, rng)
    seen = [observations]
    for _ in range(task.length - 1):
        states, observations, _, ended = task.sample_steps(states, np.zeros(n, int), rng)
        seen.append(observations)
        assert not ended.any()
    steps = [task.sample_steps(states, np.full(n, action), rng) for action in range(task.n_actions)]
    assert all(ended.all() for *_, ended in steps)
    digits = 10 ** np.arange(histories[0].size)
    drawn, codes = np.stack(seen, 1).reshape(n, -1) @ digits, histories.reshape(len(full), -1) @ digits
    counts = np.array([[*map((dict.fromkeys(codes, 0) | paid).get, codes)] for paid in _paid(drawn, steps)]).T
    assert counts.sum() == n
    assert not counts[full == 0].any()
    expected = n * full[full > 0]
    chi_square = ((counts[full > 0] - expected) ** 2 / expected).sum()
    assert chi_square < len(expected) + 5 * np.sqrt(2 * len(expected))


def _paid(drawn, steps):
    for _, _, rewards, _ in steps:
        yield dict(zip(*np.unique(drawn[rewards == 1], return_counts=True), strict=True))


@pytest.mark.parametrize("kind", TASKS)
def test_the_env_pays_the_known_returns_to_the_policies_that_they_describe(kind):
    envs = gym.make_vec(f"POMDP/{kind.__name__}-v0", 4000, level=4)
    task = make_model(kind.__name__, level=4)
    known = task.known_returns(None, 0.9)
    for expected, remembers in [(known.blind, False), (known.best, True)]:
        observations, _ = envs.reset(seed=0)
        state, returns = task.tracker.start(observations), np.zeros(4000)
        for t in range(task.length):
            actions = (task.posterior(state) if remembers else task.guess(observations)).argmax(1)
            observations, rewards, terminated, *_ = envs.step(actions)
            state, returns = task.tracker.update(state, actions, observations), returns + 0.9**t * rewards
        assert terminated.all()
        assert abs(returns.mean() - expected) < 4 * returns.std() / np.sqrt(4000) + 1e-9


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("Delay", {"level": 0}),
        ("NBack", {"level": 64}),
        ("KeyRecall", {"level": 10**9}),
        ("Count", {"level": 2.5}),
    ],
)
def test_a_wrong_level_is_refused(name, given):
    with pytest.raises(ValueError, match="should be a whole number from"):
        make_model(name, **given)
