"""PASQL's choice of action and its update. Both loops call these functions."""

import math
from typing import NamedTuple

import numpy as np

from pomdp_gym.compiling import njit

UNDISCOUNTED_DECAY = 0.01  # in place of 1 − γ = 0, with which the step size would never fall


class Rule(NamedTuple):
    """The numbers that the functions need. A `step_size` of 0 stands for the falling one."""

    gamma: float
    epsilon: float
    step_size: float
    step_exponent: float
    temperature: float


@njit(cache=True, inline="always")
def choose(q: np.ndarray, behavior: np.ndarray, epsilon: float, phase: int, z: int, uniform: float) -> int:
    """Follow the behavior with probability ε, and otherwise draw among the best actions."""
    n_actions = q.shape[2]
    action, total = 0, 0.0
    if uniform < epsilon:
        for a in range(n_actions - 1):
            total += behavior[phase, z, a]
            action += total * epsilon <= uniform
        return action
    best, ties = -math.inf, 0
    for a in range(n_actions):
        if q[phase, z, a] > best:
            best, ties = q[phase, z, a], 0
        ties += q[phase, z, a] == best
    for a in range(n_actions - 1):
        total += q[phase, z, a] == best
        action += total * (1 - epsilon) <= (uniform - epsilon) * ties
    return action


@njit(cache=True, inline="always")
def state_value(q: np.ndarray, temperature: float, phase: int, z: int) -> float:
    """max Q^ℓ(z, ·), or its log-sum-exp."""
    value = q[phase, z, 0]
    for a in range(1, q.shape[2]):
        value = max(value, q[phase, z, a])
    if temperature > 0:
        total = 0.0
        for a in range(q.shape[2]):
            total += math.exp((q[phase, z, a] - value) / temperature)
        value += temperature * math.log(total)
    return value


@njit(cache=True, inline="always")
def update(
    q: np.ndarray,
    visits: np.ndarray,
    rule: Rule,
    phase: int,
    z: int,
    action: int,
    reward: float,
    next_value: float,
    terminated: bool,
) -> None:
    """Q^ℓ(z, a) += α (r + γ V^{ℓ+1}(z') − Q^ℓ(z, a)). A time limit is not an ending: it bootstraps."""
    alpha = rule.step_size
    if alpha == 0:
        decay = 1 - rule.gamma if rule.gamma < 1 else UNDISCOUNTED_DECAY
        alpha = 1 / (1 + decay * visits[phase, z, action])
        if rule.step_exponent != 1:
            alpha **= rule.step_exponent
    target = reward if terminated else reward + rule.gamma * next_value
    q[phase, z, action] += alpha * (target - q[phase, z, action])
    visits[phase, z, action] += 1
