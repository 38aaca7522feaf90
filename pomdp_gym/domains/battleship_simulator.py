"""Battleship's steps, its belief, and what a planner can use."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from pomdp_gym.compiling import njit
from pomdp_gym.domains.drawing import BELIEF, FLOOR, INK, PRIZE, WALL, framed
from pomdp_gym.domains.fleets import make_places, place_fleets, weigh_fleets
from pomdp_gym.generative import BatchedPOMDP, Lookahead
from pomdp_gym.trackers import Tracker

MISS, HIT, UNTRIED = range(3)  # the observations, of which reset shows the last, and the marks on a board
SHIP, FIRED = 1, 2  # the bits of a cell in a state
WIN = 100.0
FLEETS = 1000  # drawn to estimate the chance of a hit


class Battleship(BatchedPOMDP):
    """Cells and actions are numbered in reading order. A second shot at a cell shows the same again."""

    observation_space, discount = gym.spaces.Discrete(3), 1.0

    def __init__(self, size: int, ships: Sequence[int]) -> None:
        self.size, self.ships, self.n_actions = size, tuple(ships), size**2
        self.places, self.tracker = make_places(size, ships), Board(size**2)

    def sample_starts(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return place_fleets(self.places, n, rng), np.full(n, UNTRIED)

    def sample_steps(
        self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return _steps(states, actions)

    def action_masks(self, states: np.ndarray) -> np.ndarray:
        return states < FIRED

    def state_features(self, states: Any) -> np.ndarray:
        """Flags for the cells that hold a ship, then for those that were fired at."""
        cells = np.asarray(states)
        return np.hstack([cells & SHIP, cells >= FIRED], dtype=np.float32)

    def hit_probabilities(
        self, board: np.ndarray, rng: np.random.Generator, fleets: int = FLEETS
    ) -> np.ndarray:
        """Each cell's probability of holding a ship, by importance sampling. All 0 if no fleet fits."""
        for _ in range(20):
            weights = weigh_fleets(self.places, board == HIT, board == MISS, fleets, rng)
            if weights.any():
                return np.minimum(weights * sum(self.ships) / weights.sum(), 1)
        return weights

    def lookahead(self, belief: np.ndarray, rng: np.random.Generator) -> Lookahead:
        """Each board is valued by the return of random fire.

        Both estimates are the same, which ends a search at once: a deeper one only magnifies sampling errors.
        """
        cells, afloat = np.flatnonzero(belief == UNTRIED), sum(self.ships) - int((belief == HIT).sum())
        hit, rewards = self.hit_probabilities(belief, rng)[cells], np.full(self.n_actions, -np.inf)
        rewards[cells] = (WIN + 1) * hit - 1 if afloat == 1 else -1
        marks = np.array([MISS] if afloat == 1 else [MISS, HIT])
        actions, seen = np.repeat(cells, len(marks)), np.tile(marks, len(cells))
        boards = np.tile(belief, (len(actions), 1))
        boards[np.arange(len(actions)), actions] = seen
        shots = (afloat - seen) * len(cells) / (afloat - seen + 1)  # the mean place of the last ship's cell
        weights = self.discount ** np.arange(self.n_actions + 1)
        returns = WIN * weights - (np.cumsum(weights) - weights)  # after each number of shots before the last
        values = np.interp(shots - 1, np.arange(len(returns)), returns)
        probabilities = np.column_stack([1 - hit, hit])[:, marks].ravel()
        return Lookahead(rewards, actions, probabilities, boards, values, values)

    def describe(self, state: np.ndarray) -> str:
        return "\n".join("".join(".S-X"[cell] for cell in row) for row in state.reshape(self.size, -1))

    def picture(self, state: np.ndarray, belief: np.ndarray) -> np.ndarray:
        """Amber: the chance of a ship. A black outline: a ship. A blue dot: a miss. A black dot: a hit."""
        side = 2 * min(240 // self.size, 24)
        y, x = np.meshgrid(*[np.linspace(-1, 1, side - 2)] * 2, indexing="ij")
        from_center, dot = np.maximum(abs(x), abs(y)), np.hypot(x, y) < 0.3
        probabilities = self.hit_probabilities(belief, np.random.default_rng(0), 10 * FLEETS)
        image = np.full((self.size, side, self.size, side, 3), WALL, np.uint8)
        for cell, content in enumerate(state):
            tile = image[cell // self.size, 1:-1, cell % self.size, 1:-1]
            tile[:] = np.rint(np.add(FLOOR, probabilities[cell] * np.subtract(PRIZE, FLOOR)))
            if content & SHIP:
                tile[(from_center > 0.56) & (from_center < 0.65)] = INK
            if content & FIRED:
                tile[dot] = INK if content & SHIP else BELIEF
        return framed(image.reshape(self.size * side, -1, 3))


class Board(Tracker):
    """The hits and misses so far, from which the belief follows. Features flag the hits, then the misses."""

    def __init__(self, n_cells: int) -> None:
        self.size = 2 * n_cells

    def start(self, observations: Any) -> np.ndarray:
        return np.full((len(observations), self.size // 2), UNTRIED, np.int8)

    def update(self, state: Any, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        boards = state.copy()
        boards[np.arange(len(boards)), actions] = observations
        return boards

    def features(self, state: Any) -> np.ndarray:
        return np.hstack([state == HIT, state == MISS], dtype=np.float32)


@njit(cache=True)
def _steps(states: np.ndarray, actions: np.ndarray) -> tuple:
    n, states = len(states), states.copy()
    seen, rewards, terminated = np.empty(n, np.int64), np.empty(n), np.empty(n, np.bool_)
    for i in range(n):
        if not 0 <= actions[i] < states.shape[1]:
            raise ValueError("there is no such action")
        states[i, actions[i]] |= FIRED
        afloat = 0
        for cell in states[i]:
            afloat += cell == SHIP
        seen[i], terminated[i] = states[i, actions[i]] & SHIP, afloat == 0
        rewards[i] = WIN if afloat == 0 else -1.0
    return states, seen, rewards, terminated
