"""The belief under a fitted model, step by step. What is UNKNOWN of a step is no evidence."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from agents.latent.parameters import Factors
from pomdp_gym.compiling import njit

NEGLIGIBLE = 1e-8

compiled = njit(cache=True, fastmath=True, error_model="numpy")


class StepEvidence(NamedTuple):
    """Some steps, in a model's own numbers."""

    actions: np.ndarray
    symbols: np.ndarray
    events: np.ndarray
    cells: np.ndarray


@compiled
def sense(table: np.ndarray, cells: np.ndarray, out: np.ndarray) -> float:
    """The likelihood of the cells in each state, scaled to a largest of 1, and the log of that scale."""
    out[:] = 0
    for cell in cells:
        for k in range(len(out)):
            out[k] += table[cell, k]
    largest = out[0]
    for k in range(len(out)):
        largest = max(largest, out[k])
    for k in range(len(out)):
        out[k] = math.exp(max(out[k] - largest, np.float32(-40)))
    return largest


@compiled
def advance(
    transition: np.ndarray,
    emission: np.ndarray,
    reward: np.ndarray,
    sensors: np.ndarray,
    belief: np.ndarray,
    action: int,
    symbol: int,
    event: int,
    cells: np.ndarray,
) -> float:
    """Bayes' rule, in place, and the log-probability of the evidence. A tuple of tables would pass slowly."""
    ahead, scale = np.zeros(len(belief), np.float32), 0.0
    for state in range(len(belief)):
        if belief[state] > NEGLIGIBLE:
            weight = belief[state] * reward[event, state] if event >= 0 else belief[state]
            for k in range(len(belief)):
                ahead[k] += weight * transition[action, state, k]
    if symbol >= 0:
        for k in range(len(belief)):
            ahead[k] *= emission[action, symbol, k]
    if len(cells):
        scale = sense(sensors[action], cells, belief)
        for k in range(len(belief)):
            ahead[k] *= belief[k]
    total = 0.0
    for k in range(len(belief)):  # a loop of its own, so that the sum's order does not depend on addresses
        total += ahead[k]
    for k in range(len(belief)):
        belief[k] = ahead[k] / total
    return scale + math.log(total)


@compiled
def advance_each(model: Factors, beliefs: np.ndarray, steps: StepEvidence) -> None:
    """One step for each row of `beliefs`, in place."""
    _, transition, emission, reward, sensors = model
    for i in range(len(beliefs)):
        step = steps.actions[i], steps.symbols[i], steps.events[i], steps.cells[i]
        advance(transition, emission, reward, sensors, beliefs[i], *step)


@compiled
def follow(
    model: Factors, firsts: np.ndarray, lengths: np.ndarray, steps: StepEvidence, beliefs: np.ndarray
) -> np.ndarray:
    """The log-probability of each step of some episodes. If `beliefs` has rows, they get those after each."""
    _, transition, emission, reward, sensors = model
    logs, t = np.empty(len(steps.actions)), 0
    for episode in range(len(lengths)):
        belief = firsts[episode].copy()
        for _ in range(lengths[episode]):
            step = steps.actions[t], steps.symbols[t], steps.events[t], steps.cells[t]
            logs[t] = advance(transition, emission, reward, sensors, belief, *step)
            if len(beliefs):
                for k in range(len(belief)):
                    beliefs[t, k] = belief[k]
            t += 1
    return logs
