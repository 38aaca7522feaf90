"""Tiger (Cassandra, Kaelbling and Littman, 1994): listen until it is safe to open a door."""

from collections.abc import Iterator
from itertools import product

from pomdp_gym.domains.parameters import check_count, check_fraction
from pomdp_gym.model import POMDP, Outcome


def tiger(doors: int = 2, accuracy: float = 0.85) -> POMDP:
    """Listen for the tiger, then open another door."""
    check_count("doors", doors, 2, 30)
    check_fraction("accuracy", accuracy)

    def rules(state: int, action: int) -> Iterator[Outcome]:
        if action == 0:
            for heard in range(doors):
                yield Outcome(state, heard, accuracy if heard == state else (1 - accuracy) / (doors - 1), -1)
        else:
            reward = -100 if action - 1 == state else 10
            for arrival, heard in product(range(doors), repeat=2):
                yield Outcome(arrival, heard, 1 / doors**2, reward, restart=True)

    places = ["left", "right"] if doors == 2 else range(doors)
    return POMDP.from_rules(
        rules,
        states=[f"tiger-{place}" for place in places],
        actions=["listen", *(f"open-{place}" for place in places)],
        observations=[f"hear-{place}" for place in places],
    )
