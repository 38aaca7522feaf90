"""The two domains of Sinha, Geist and Mahajan (2024), where periodic policies beat stationary ones."""

import math
from collections.abc import Iterator

import numpy as np

from pomdp_gym.domains.parameters import check_count, check_fraction
from pomdp_gym.model import POMDP, Outcome

# For each state and action: the equally likely next states, and the reward. This table is a reconstruction
# that reproduces the authors' published values; it is not copied from their figure.
TABLE = (
    (((1,), 0.0), ((2,), 0.5)),
    (((0, 3), 0.0), ((3,), 0.0)),
    (((3,), 1.0), ((0, 3), 0.0)),
    (((4,), 0.5), ((5,), 0.0)),
    (((0, 3), 0.0), ((0,), 1.0)),
    (((0,), 0.0), ((0, 3), 0.0)),
)


def pasql(stay: float = 0.01) -> POMDP:
    """Six states behind two observations, where a periodic policy helps."""
    check_fraction("stay", stay)
    seen = np.arange(6) // 3

    def rules(state: int, action: int) -> Iterator[Outcome]:
        arrivals, reward = TABLE[state][action]
        yield from (
            Outcome(arrival, seen[arrival], (1 - stay) / len(arrivals), reward) for arrival in arrivals
        )
        yield Outcome(state, seen[state], stay, reward)

    return POMDP.from_rules(
        rules,
        states=6,
        actions=2,
        observations=2,
        start=np.eye(6)[0],
        discount=0.9,
        initial_observation=np.eye(2)[seen],
    )


def pasql_chain(length: int = 200) -> POMDP:
    """A chain whose right actions follow no period; longer periods do better."""
    check_count("length", length, 1, 100_000)
    parity = np.arange(1, length + 1) % 2

    def rules(state: int, action: int) -> Iterator[Outcome]:
        # State k is cell k + 1, and k = n(n + 1) / 2 exactly when 8k + 1 is a square.
        right_action = 0 if math.isqrt(8 * state + 1) ** 2 == 8 * state + 1 else 1
        arrival, reward = ((state + 1) % length, 1) if action == right_action else (0, -1)
        yield Outcome(arrival, parity[arrival], 1, reward)

    return POMDP.from_rules(
        rules,
        states=[f"cell-{cell}" for cell in range(1, length + 1)],
        actions=2,
        observations=("even", "odd"),
        start=np.arange(length) == 0,
        discount=0.9,
        initial_observation=np.eye(2)[parity],
    )
