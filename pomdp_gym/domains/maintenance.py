"""Maintenance: inspect and replace the parts of a system that needs k of them to work."""

from __future__ import annotations

from functools import reduce
from itertools import product
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from pomdp_gym.domains.parameters import check_count
from pomdp_gym.generative import BatchedPOMDP
from pomdp_gym.model import POMDP, Outcomes

SOUND, WORN, FAILED, UNSEEN = range(4)
LEAVE, REPLACE, INSPECT = range(3)
START = (0.6, 0.4, 0.0)
CALL_OUT_COST, OUTAGE_COST = 4, 750
DISCOUNT = 0.8
MAX_PARTS, MAX_TABLE_PARTS = 7, 4


class Part(NamedTuple):
    wears: float
    fails: float
    replacement_works: float
    inspection_is_right: float
    replacement_cost: float
    inspection_cost: float

    def outcomes(self) -> np.ndarray:
        """Pr(next state, observation | state, action), [3, 3, 3, 4]."""
        wears, fails, p, q, _, _ = self
        wear = np.array([[1 - wears, wears, 0], [0, 1 - fails, fails], [0, 0, 1]])
        readings = np.array([[q, 1 - q, 0], [(1 - q) / 2, q, (1 - q) / 2], [0, 1 - p, p]])
        outcomes = np.zeros((3, 3, 3, 4))
        outcomes[:, LEAVE, :, UNSEEN] = wear
        outcomes[:, REPLACE, :, UNSEEN] = p * wear[SOUND] + (1 - p) * wear
        outcomes[:, INSPECT, :, :UNSEEN] = wear[:, :, None] * readings
        return outcomes


PARTS = (
    Part(0.18, 0.13, 0.95, 0.8, 50, 5),
    Part(0.28, 0.22, 0.9, 0.85, 30, 3),
    Part(0.21, 0.15, 0.98, 0.9, 80, 8),
    Part(0.28, 0.22, 1.0, 0.9, 90, 4),
)


def maintenance(k: int = 3, parts: int = 4, table: bool | None = None) -> POMDP | Maintenance:
    """Inspect and replace parts that wear, so that k of them keep working.

    `table` chooses between a table and a simulator; by default, up to four parts are a table.
    """
    if table not in (None, True, False):
        raise ValueError(f"table is {table!r}; it should be True, False or None")
    check_count("parts", parts, 1, MAX_TABLE_PARTS if table else MAX_PARTS)
    check_count("k", k, 1, parts)
    simulator = Maintenance(k, parts)
    return _table(simulator) if table or (table is None and parts <= MAX_TABLE_PARTS) else simulator


class Maintenance(BatchedPOMDP):
    """A state, an action and an observation each have a number for each part."""

    discount = DISCOUNT

    def __init__(self, k: int, parts: int) -> None:
        kinds = [PARTS[part % len(PARTS)] for part in range(parts)]
        self.k, self.parts = k, np.arange(parts)
        self.action_space = gym.spaces.MultiDiscrete([3] * parts)
        self.observation_space = gym.spaces.MultiDiscrete([4] * parts)
        self.outcomes = np.array([kind.outcomes() for kind in kinds])
        self.costs = np.array([[0, kind.replacement_cost, kind.inspection_cost] for kind in kinds])
        self._thresholds = self.outcomes.reshape(parts, 3, 3, -1).cumsum(axis=-1)[..., :-1]

    def sample_starts(self, n: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        states = rng.choice(3, (n, len(self.parts)), p=START)
        return states, np.full_like(states, UNSEEN)

    def sample_steps(self, states: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> tuple:
        uniforms = rng.random((*states.shape, 1))
        drawn = (self._thresholds[self.parts, states, actions] <= uniforms).sum(axis=-1)
        following, seen = np.divmod(drawn, 4)
        return following, seen, self.rewards(states, actions), np.zeros(len(states), bool)

    def rewards(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        is_down = (states != FAILED).sum(axis=1) < self.k
        work = self.costs[self.parts, actions].sum(axis=1) + CALL_OUT_COST * (actions != LEAVE).any(axis=1)
        return 0.0 - work - OUTAGE_COST * is_down

    def describe(self, state: Any) -> str:
        return " ".join(("sound", "worn", "failed")[part] for part in state)


def _table(simulator: Maintenance) -> POMDP:
    """Names have a letter for each part, and the last part varies fastest."""
    n = len(simulator.parts)
    state = action = following = seen = np.zeros(1, np.int64)
    probability = np.ones(1)
    for outcomes in simulator.outcomes:
        own = np.nonzero(outcomes)
        state, action, following, seen = (
            np.add.outer(number * base, digit).ravel()
            for number, base, digit in zip((state, action, following, seen), outcomes.shape, own, strict=True)
        )
        probability = np.outer(probability, outcomes[own]).ravel()
    digits = np.array(list(product(range(3), repeat=n)))
    rewards, never = simulator.rewards(digits[state], digits[action]), np.zeros(len(state), bool)
    return POMDP(
        Outcomes(state, action, following, seen, probability, rewards, never, never),
        reduce(np.kron, [np.array(START)] * n),
        DISCOUNT,
        _names("swf", n),
        _names("lri", n),
        _names("swfu", n),
    )


def _names(letters: str, n: int) -> tuple[str, ...]:
    return tuple(map("".join, product(letters, repeat=n)))
