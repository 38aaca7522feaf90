"""RockSample without a table, for any size: its steps, its exact belief, and what a planner can use."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from pomdp_gym.compiling import njit, njit_across_files
from pomdp_gym.domains.drawing import draw_map, grid_picture
from pomdp_gym.domains.grid import Layout
from pomdp_gym.domains.rock_tours import PRIZE, Field, best_tour, improve, tour_value
from pomdp_gym.generative import BatchedPOMDP, Lookahead
from pomdp_gym.trackers import Tracker

MOVES = ((0, 1), (0, -1), (1, 0), (-1, 0))  # north, south, east and west, as (x, y)
SAMPLE = len(MOVES)
NONE, GOOD, BAD, NOTHING_YET = range(4)
OPTIMISM = 0.05  # the share by which a search hopes to beat a tour


class Rules(NamedTuple):
    rock_at: np.ndarray  # [x, y]; -1 on bare ground
    accuracy: np.ndarray  # [x, y, rock], of a check
    illegal_cost: float
    illegal_ends: bool


class RockSample(BatchedPOMDP):
    """A state is x, y, and 1 for each good rock. Actions and observations are numbered as in the table."""

    observation_space = gym.spaces.Discrete(4)
    tracker: RockBelief

    def __init__(
        self,
        size: int,
        positions: Sequence[Sequence[int]],
        half_efficiency_distance: float,
        illegal_cost: float,
        illegal_ends: bool,
    ) -> None:
        self.size, self.sites = size, np.array(positions, np.int64)
        checks = (f"check-{rock}" for rock in range(len(self.sites)))
        self.action_names = ("north", "south", "east", "west", "sample", *checks)
        self.n_actions = len(self.action_names)
        rock_at = np.full((size, size), -1)
        rock_at[tuple(self.sites.T)] = range(len(self.sites))
        x, y = np.indices((size, size))[..., None]
        distance = np.hypot(x - self.sites[:, 0], y - self.sites[:, 1])
        accuracy = (1 + 2 ** (-distance / half_efficiency_distance)) / 2
        self.rules = Rules(rock_at, accuracy, float(illegal_cost), bool(illegal_ends))
        self.tracker = RockBelief(self.rules)

    def sample_starts(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        states = np.empty((n, 2 + len(self.sites)), np.int8)
        states[:, :2], states[:, 2:] = (0, self.size // 2), rng.random((n, len(self.sites))) < 0.5
        return states, np.full(n, NOTHING_YET)

    def sample_steps(
        self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return _steps(self.rules, states, actions, rng.random(len(states)))

    def sample_belief(self, belief: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.append(belief[:2], rng.random(len(self.sites)) < belief[2:]).astype(np.int8)

    def lookahead(self, belief: np.ndarray, rng: np.random.Generator) -> Lookahead:
        """Each belief is valued by a tour of the rocks, which follows it in its row."""
        field = Field(self.sites, self.rules.accuracy, _powers(self.discount, 2 * self.size))
        if len(belief) == 2 + len(self.sites):
            belief = np.append(belief, best_tour(field, belief))
        rewards, actions, probabilities, beliefs, values = _lookahead(self.rules, field, belief)
        return Lookahead(rewards, actions, probabilities, beliefs, values, values * (1 + OPTIMISM))

    def describe(self, state: np.ndarray) -> str:
        return "\n".join(draw_map(self._layout(state), 0))

    def picture(self, state: np.ndarray, belief: np.ndarray) -> np.ndarray:
        layout = self._layout(state)
        pays = dict(zip(map(self._cell, self.sites), belief[2:], strict=True))
        return grid_picture(layout, 0, {layout.agent[0]: 1.0}, pays)

    def _layout(self, state: np.ndarray) -> Layout:
        """For this one state."""
        sites = list(map(self._cell, self.sites))
        floor = dict.fromkeys(np.ndindex(self.size, self.size), ".") | dict.fromkeys(sites, "R")
        good = [site for site, is_good in zip(sites, state[2:], strict=True) if is_good]
        return Layout(floor, [self._cell(state) if state[0] < self.size else None], [good])

    def _cell(self, position: np.ndarray) -> tuple[int, int]:
        return self.size - 1 - int(position[1]), int(position[0])


class RockBelief(Tracker):
    """A state is x, y, and each rock's probability of being good. The features show x and y one-hot."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._width, _, self._rocks = rules.accuracy.shape
        self.size = 2 * self._width + self._rocks

    def start(self, observations: Any) -> np.ndarray:
        return np.tile([0, self._width // 2, *[0.5] * self._rocks], (len(observations), 1))

    def update(self, state: Any, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        actions, observations = np.asarray(actions, np.int64), np.asarray(observations, np.int64)
        # Compiled code does not check its indices.
        if not (state.shape == (len(actions), 2 + self._rocks) and actions.shape == observations.shape):
            raise ValueError(f"the state should be one that was returned for {len(actions)} observations")
        return _update(self.rules, state, actions, observations)

    def features(self, state: Any) -> np.ndarray:
        places = state[:, :2, None] == np.arange(self._width)
        return np.hstack([places.reshape(len(state), -1), state[:, 2:]], dtype=np.float32)


@lru_cache(8)
def _powers(discount: float, longest: int) -> np.ndarray:
    """Without a discount, a tour would see no reason to get on."""
    return min(float(discount), 0.995) ** np.arange(longest + 1)


@njit(cache=True, inline="always")
def _act(rules: Rules, row: np.ndarray, action: int) -> tuple[float, bool, bool]:
    """Move or sample, in place. Returns the expected reward, `terminated`, and whether that was legal.

    `row` is a belief, or a state, which is a certain belief.
    """
    x, y, size = int(row[0]), int(row[1]), len(rules.rock_at)
    if action < SAMPLE:
        x, y = x + MOVES[action][0], y + MOVES[action][1]
        if x == size:
            return PRIZE, True, True
        if x >= 0 and 0 <= y < size:
            row[0], row[1] = x, y
            return 0.0, False, True
    elif rules.rock_at[x, y] >= 0:
        rock = rules.rock_at[x, y]
        good, row[2 + rock] = row[2 + rock], 0
        return PRIZE * (2 * good - 1), False, True
    return 0 - rules.illegal_cost, rules.illegal_ends, False


@njit(cache=True, inline="always")
def _check_probability(rules: Rules, row: np.ndarray, rock: int, seen: int) -> tuple[float, float]:
    """The probability that a check shows `seen`, and the part of it in which the rock is good."""
    right, good = rules.accuracy[int(row[0]), int(row[1]), rock], row[2 + rock]
    if_good = right if seen == GOOD else 1 - right
    return good * if_good + (1 - good) * (1 - if_good), good * if_good


@njit(cache=True)
def _steps(rules: Rules, states: np.ndarray, actions: np.ndarray, uniforms: np.ndarray) -> tuple:
    n, states = len(states), states.copy()
    seen, rewards, terminated = np.full(n, NONE), np.zeros(n), np.zeros(n, np.bool_)
    for i in range(n):
        if not 0 <= actions[i] < SAMPLE + states.shape[1] - 1:
            raise ValueError("there is no such action")
        if actions[i] <= SAMPLE:
            rewards[i], terminated[i], _ = _act(rules, states[i], actions[i])
        else:
            looks_good, _ = _check_probability(rules, states[i], actions[i] - SAMPLE - 1, GOOD)
            seen[i] = GOOD if uniforms[i] < looks_good else BAD
    return states, seen, rewards, terminated


@njit(cache=True)
def _update(rules: Rules, beliefs: np.ndarray, actions: np.ndarray, seen: np.ndarray) -> np.ndarray:
    beliefs = beliefs.copy()
    for i, action in enumerate(actions):
        if not 0 <= action < SAMPLE + beliefs.shape[1] - 1:
            raise ValueError("there is no such action")
        if action <= SAMPLE:
            _act(rules, beliefs[i], action)
        elif seen[i] == GOOD or seen[i] == BAD:
            total, good = _check_probability(rules, beliefs[i], action - SAMPLE - 1, seen[i])
            beliefs[i, action - SAMPLE + 1] = good / total if total else seen[i] == GOOD
    return beliefs


@njit_across_files()
def _lookahead(rules: Rules, field: Field, row: np.ndarray) -> tuple:
    """Illegal actions, and checks of a rock that is known, are left out."""
    n_rocks, count = len(field.sites), 0
    rewards, most = np.full(SAMPLE + 1 + n_rocks, -np.inf), SAMPLE + 1 + 2 * n_rocks
    actions, probabilities, values = np.empty(most, np.int64), np.ones(most), np.empty(most)
    rows = np.empty((most, len(row)))
    rows[:] = row
    for action in range(SAMPLE + 1):
        reward, terminated, legal = _act(rules, rows[count], action)
        if legal:
            rewards[action], actions[count] = reward, action
            count += not terminated
    for rock in range(n_rocks):
        if 0 < row[2 + rock] < 1:
            rewards[SAMPLE + 1 + rock] = 0
            for seen in (GOOD, BAD):
                total, good = _check_probability(rules, row, rock, seen)
                actions[count], probabilities[count] = SAMPLE + 1 + rock, total
                rows[count, 2 + rock] = good / total
                count += 1
    tour, scratch = row[2 + n_rocks :].astype(np.int64), np.empty(n_rocks + 1)
    improve(field, row, tour, 1, scratch)
    for i in range(count):
        rows[i, 2 + n_rocks :] = tour
        values[i] = tour_value(field, rows[i], tour, scratch)
    return rewards, actions[:count], probabilities[:count], rows[:count], values[:count]
