"""Compiled sampling and filtering for any table. The caller supplies the randomness, as uniforms in [0, 1).

`draw_start` and `draw_step` can be called from other compiled loops. They invert the same cumulative
distributions as `POMDPEnv`, so the same uniforms give the same episode.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pomdp_gym.compiling import njit


class Tables(NamedTuple):
    """A model's outcomes, ready for sampling: row `action * n_states + state`, and a last row for reset."""

    n_states: int
    n_actions: int
    offsets: np.ndarray
    cumulative: np.ndarray
    guide: np.ndarray  # for each of a row's n equal slices of [0, 1), the first outcome that can be drawn
    next_state: np.ndarray
    observation: np.ndarray
    reward: np.ndarray
    terminal: np.ndarray


def make_tables(model: Any) -> Tables:
    of, (state, observation, probability) = model.outcomes, model.start_outcomes
    offsets = np.append(model.offsets, model.offsets[-1] + len(state))
    cumulative, guide = _guide_table(offsets, np.concatenate([of.probability, probability]))
    return Tables(
        model.n_states,
        model.n_actions,
        offsets,
        cumulative,
        guide,
        np.concatenate([of.next_state, state], dtype=np.int32),
        np.concatenate([of.observation, observation], dtype=np.int32),
        # Copies: numba compiles anew for read-only arrays, and pickle does not keep that flag.
        of.reward.copy(),
        of.terminal.copy(),
    )


@njit(cache=True)
def _guide_table(offsets: np.ndarray, probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With a guide table, a draw takes at most two comparisons on average, however long the row."""
    cumulative, guide = np.empty(len(probability)), np.empty(len(probability), np.int32)
    for row in range(len(offsets) - 1):
        first, last = offsets[row], offsets[row + 1]
        total = 0.0
        for k in range(first, last):
            total += probability[k]
            cumulative[k] = total
        cumulative[last - 1] = np.inf  # rounding must not let a draw run off the row
        k = first
        for piece in range(last - first):
            while cumulative[k] * (last - first) < piece:
                k += 1
            guide[first + piece] = k
    return cumulative, guide


@njit(cache=True, inline="always")
def _draw(tables: Tables, row: int, uniform: float) -> int:
    first = tables.offsets[row]
    k = tables.guide[first + int(uniform * (tables.offsets[row + 1] - first))]
    while tables.cumulative[k] <= uniform:
        k += 1
    return k


@njit(cache=True, inline="always")
def draw_start(tables: Tables, uniform: float) -> tuple[int, int]:
    """The first state and observation of an episode."""
    k = _draw(tables, tables.n_actions * tables.n_states, uniform)
    return tables.next_state[k], tables.observation[k]


@njit(cache=True, inline="always")
def draw_step(tables: Tables, state: int, action: int, uniform: float) -> tuple[int, int, float, bool]:
    """The next state, the observation, the reward, and whether the episode ended. Indices are not checked."""
    k = _draw(tables, action * tables.n_states + state, uniform)
    return tables.next_state[k], tables.observation[k], tables.reward[k], tables.terminal[k]


@njit(cache=True)
def start_batch(tables: Tables, which: np.ndarray, uniforms: np.ndarray, now: np.ndarray) -> None:
    """Start an episode in the envs listed. The rows of `now` [3, N] are state, observation and time."""
    for k, i in enumerate(which):
        now[0, i], now[1, i] = draw_start(tables, uniforms[k])
        now[2, i] = 0


@njit(cache=True)
def step_batch(
    tables: Tables, actions: np.ndarray, uniforms: np.ndarray, now: np.ndarray, time_limit: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Step every env in `now`, and return rewards, terminated and truncated. A limit of 0 is none."""
    for action in actions:
        if not 0 <= action < tables.n_actions:
            raise IndexError
    n = len(actions)
    rewards, terminated, truncated = np.empty(n), np.empty(n, np.bool_), np.empty(n, np.bool_)
    for i in range(n):
        now[0, i], now[1, i], rewards[i], terminated[i] = draw_step(
            tables, now[0, i], actions[i], uniforms[i]
        )
        now[2, i] += 1
        truncated[i] = 0 < time_limit <= now[2, i]
    return rewards, terminated, truncated


@njit(cache=True)
def draw_steps(tables: Tables, states: np.ndarray, actions: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """The index of each step's outcome in `tables`."""
    drawn = np.empty(len(uniforms), np.int64)
    for i, (state, action) in enumerate(zip(states, actions)):  # noqa: B905, as numba has no `strict`
        if not (0 <= state < tables.n_states and 0 <= action < tables.n_actions):
            raise ValueError("there is no such state or action")
        drawn[i] = _draw(tables, action * tables.n_states + state, uniforms[i])
    return drawn


@njit(cache=True)
def filter_batch(
    table: Any,
    n_observations: int,
    beliefs: np.ndarray,
    actions: np.ndarray,
    observations: np.ndarray,
    terminated: np.ndarray,
) -> np.ndarray:
    """The fast path of `POMDP.update_belief`, on each row of `beliefs` [N, S]."""
    joint = np.zeros(beliefs.shape)
    for i in range(len(beliefs)):
        group = 2 * (actions[i] * n_observations + observations[i]) + terminated[i]
        if 0 <= observations[i] < n_observations and 0 <= group < len(table.offsets) - 1:
            for k in range(table.offsets[group], table.offsets[group + 1]):
                # Unsigned indices spare the test for a negative one.
                weight = beliefs[i, np.uint32(table.state[k])] * table.probability[k]
                joint[i, np.uint32(table.next_state[k])] += weight
        total = joint[i].sum()
        if total == 0:
            raise ValueError("an observation is impossible from its belief")
        for state in range(len(joint[i])):
            joint[i, state] /= total
    return joint
