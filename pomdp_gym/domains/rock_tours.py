"""A simple policy for RockSample, whose value has a closed form.

A tour is an order of the rocks. The rover takes each in turn, and passes it over, drives to it, or checks it
first and drives there if it looks good. At the rock it may check again. After the last one it leaves.
"""

from typing import NamedTuple

import numpy as np

from pomdp_gym.compiling import njit

PRIZE = 10.0
HOPELESS = 0.02  # a rock that is less likely than this to be good is passed over


class Field(NamedTuple):
    sites: np.ndarray  # [rock, 2]
    accuracy: np.ndarray  # [x, y, rock], of a check
    powers: np.ndarray  # of the discount


@njit(cache=True, fastmath=True)
def tour_value(field: Field, belief: np.ndarray, tour: np.ndarray, scratch: np.ndarray) -> float:
    """The return of a tour's best choices, by dynamic programming from its last rock."""
    sites, accuracy, powers = field
    n, size, discount = len(tour), len(accuracy), powers[1]
    # The value of the rest of the tour: from the rover in place 0, and from each of its rocks in the others.
    for place in range(n + 1):
        x = int(belief[0]) if place == 0 else sites[tour[place - 1], 0]
        scratch[place] = PRIZE * powers[size - 1 - x]
    for turn in range(n - 1, -1, -1):
        rock, after = tour[turn], scratch[turn + 1]
        good = belief[2 + rock]
        if good < HOPELESS:
            continue
        # The value on arrival, if the rock is good and if it is bad: for sampling, and for checking first.
        sampled_good, sampled_bad = PRIZE + discount * after, discount * after - PRIZE
        checked_good, checked_bad = discount * sampled_good, discount * after
        unseen = max(
            good * sampled_good + (1 - good) * sampled_bad, good * checked_good + (1 - good) * checked_bad
        )
        for place in range(turn + 1):
            if place == 0:
                x, y = int(belief[0]), int(belief[1])
            else:
                x, y = sites[tour[place - 1], 0], sites[tour[place - 1], 1]
            drive = powers[abs(x - sites[rock, 0]) + abs(y - sites[rock, 1])]
            hit, false_alarm = good * accuracy[x, y, rock], (1 - good) * (1 - accuracy[x, y, rock])
            seen = max(
                hit * sampled_good + false_alarm * sampled_bad, hit * checked_good + false_alarm * checked_bad
            )
            checking = discount * (drive * seen + (1 - hit - false_alarm) * scratch[place])
            scratch[place] = max(scratch[place], drive * unseen, checking)
    return scratch[0]


def best_tour(field: Field, belief: np.ndarray) -> np.ndarray:
    """The best of a few sweeps across the field, once each is improved."""
    (x, y), scratch = field.sites.T, np.empty(len(field.sites) + 1)
    tours = [np.argsort(x + slope * y, kind="stable") for slope in (0, 2, -2)]
    return max(tours, key=lambda tour: improve(field, belief, tour, len(tour), scratch))


@njit(cache=True)
def improve(field: Field, belief: np.ndarray, tour: np.ndarray, places: int, scratch: np.ndarray) -> float:
    """Move one rock at a time to one of the first `places`, while that helps. Returns the tour's value."""
    value, before = tour_value(field, belief, tour, scratch), -1.0
    while value > before:
        before = value
        for source in range(len(tour)):
            for target in range(places):
                if source != target and belief[2 + tour[source]] >= HOPELESS:
                    _move(tour, source, target)
                    found = tour_value(field, belief, tour, scratch)
                    if found > value + 1e-9:
                        value = found
                    else:
                        _move(tour, target, source)
    return value


@njit(cache=True)
def _move(tour: np.ndarray, source: int, target: int) -> None:
    step = 1 if target > source else -1
    for i in range(source, target, step):
        tour[i], tour[i + step] = tour[i + step], tour[i]
