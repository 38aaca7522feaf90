"""T-maze (Bakker, 2001): carry one bit from the start of a corridor to its end."""

from collections.abc import Iterator

import numpy as np

from pomdp_gym.domains.grid import Layout
from pomdp_gym.domains.parameters import check_count
from pomdp_gym.model import POMDP, Outcome

ACTIONS = ("north", "south", "east", "west")
OBSERVATIONS = ("cue-north", "cue-south", "corridor", "junction", "end")
CORRIDOR, JUNCTION, END = 2, 3, 4


def tmaze(length: int = 5) -> tuple[POMDP, Layout]:
    """Remember the first cell's cue until the junction."""
    check_count("length", length, 0, 10_000)
    junction = length + 1
    ended = 2 * (junction + 1)

    def rules(state: int, action: int) -> Iterator[Outcome]:
        place, goal = divmod(state, 2)
        if state == ended:
            yield Outcome(ended, END, 1, terminal=True)
        elif place == junction and ACTIONS[action] in ("north", "south"):
            yield Outcome(ended, END, 1, 4 if action == goal else -0.1, terminal=True)
        else:
            place = min(max(place + (0, 0, 1, -1)[action], 0), junction)
            yield Outcome(2 * place + goal, {0: goal, junction: JUNCTION}.get(place, CORRIDOR), 1)

    places = range(junction + 1)
    model = POMDP.from_rules(
        rules,
        states=[*(f"cell-{place}-goal-{goal}" for place in places for goal in ACTIONS[:2]), "end"],
        actions=ACTIONS,
        observations=OBSERVATIONS,
        start=(np.arange(ended + 1) < 2) / 2,
        discount=0.9,
    )
    arms = [(0, junction), (2, junction)]
    floor = dict.fromkeys([*((1, place) for place in places), *arms], ".")
    agent = [(1, place) for place in places for _ in arms]
    return model, Layout(floor, [*agent, None], [*([arm] for _ in places for arm in arms), []])
