"""A whole rollout in compiled code, where the env and the policy's head are ours.

It takes the same random numbers as `collect`, in the same order, and a test holds the two equal.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.core.vec_env import POMDPVecEnv
from agents.memory.kernels import layer_step
from agents.recurrent.compiled.head import Head, head_forward, is_default_head
from agents.recurrent.inputs import InputLayout, array_inputs
from agents.recurrent.network import PolicyNetwork
from agents.recurrent.rollout import Cursor, Overrides, Rollout, flatten
from pomdp_gym.compiling import njit_across_files
from pomdp_gym.simulator import draw_start, draw_step

Step = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]  # as `Actor.step`


class _Record(NamedTuple):
    """What the steps fill in. The first three have the values before each step, and then those after it."""

    flags: np.ndarray  # first, terminated and done
    codes: np.ndarray
    states: np.ndarray
    i_states: np.ndarray
    outputs: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    totals: np.ndarray  # the episode's return and length so far

    @classmethod
    def empty(cls, shape: tuple[int, ...], size: int) -> "_Record":
        length, n, n_actions = shape
        return cls(
            np.empty((3, length, n), bool),
            np.empty((2, length, n, 1), np.float32),
            np.empty((2, length, n), np.int32),
            np.empty((length, n, size), np.float32),
            np.empty((length, n, n_actions), np.float32),
            np.empty((length, n), np.int64),
            np.empty((length, n), np.float32),
            np.empty((length, n, 2)),
        )


def can_compile(policy: PolicyNetwork, env: VecEnv) -> bool:
    is_ours = type(env) is POMDPVecEnv and env.simulation() is not None
    return is_ours and policy.input_layout() is not None and is_default_head(policy.action_net)


def collect_compiled(
    policy: PolicyNetwork,
    step: Step | None,
    env: Any,
    cursor: Cursor,
    overrides: Overrides,
    keep: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Rollout, Cursor, list[dict[str, Any]]]:
    """The rollout, the cursor after it, and the infos of the episodes that ended.

    `step` is the cell's. It is None for a one-layer LSTM or GRU, whose step is compiled too.
    """
    cell: Any = policy.dynamics
    (mask, forced), initial = overrides, policy.initial_memory(1)[0]
    start = cursor._replace(memory=_restarted(cursor.memory, cursor.first, initial))
    noise = policy.noise(rng, mask.shape)
    noise[mask[..., None] & (forced[..., None] == np.arange(noise.shape[-1]))] = np.inf
    moving = start.first.copy(), start.codes.copy(), start.actions.copy()
    simulation, record = env.simulation(), _Record.empty(noise.shape, cell.hidden_size)
    game = policy.input_layout(), simulation, Head(policy.action_net).weights, moving, noise, record
    (first, terminated, done), memory = record.flags, start.memory.copy()
    if step is None:
        memories = flatten(_play(*game, cell.layer_arrays()[0], initial, memory))
        slots = np.arange(mask.size).reshape(mask.shape)
    else:
        memories, slots, memory = _play_with(step, _turns(*game), record, keep, initial, memory)
    infos = [{"episode": env.episode_info(total, int(n))} for total, n in record.totals[done].tolist()]
    latest = simulation[1][0]
    for index in np.flatnonzero(done[-1]):
        env.reset_infos[index] = {"state": int(latest[index])}
    states, now = (each.astype(np.int32) * policy.privileged for each in (record.states, latest))
    before = first, record.codes[0], states[0], record.i_states, record.outputs, record.actions
    after = record.actions, record.rewards, record.codes[1], states[1], terminated, done
    allowed = np.ones(noise.shape, bool)  # a table has no masks
    rollout = Rollout(start, ~mask, memories, slots, allowed, allowed, *before, *after)
    return rollout, Cursor(*moving, record.rewards[-1], memory, now), infos


def _restarted(memory: np.ndarray, first: np.ndarray, initial: np.ndarray) -> np.ndarray:
    return np.where(first.reshape(-1, *[1] * initial.ndim), initial, memory)


def _play_with(
    step: Step,
    turns: Iterator[np.ndarray],
    record: _Record,
    keep: np.ndarray,
    initial: np.ndarray,
    memory: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Any cell takes turns with the compiled code. Returns the kept states, their slots, and the last one."""
    keep, inputs, memories = keep.copy(), next(turns), []
    keep[-1] = True
    for t, done in enumerate(record.flags[2]):
        record.i_states[t], memory = step(inputs, memory)
        inputs = next(turns)
        keep[t] |= done
        memories.append(memory[keep[t]])
        memory = _restarted(memory, done, initial)
    return np.concatenate(memories), np.where(keep, keep.cumsum().reshape(keep.shape) - 1, -1), memory


@njit_across_files()
def _turns(
    layout: InputLayout, simulation: tuple, head: tuple, moving: tuple, noise: np.ndarray, record: _Record
) -> Iterator[np.ndarray]:
    """Yields the cell's next input, and acts once the caller has put the i-states in the record."""
    first, code, action = moving
    for t in range(len(noise)):
        yield array_inputs(layout, code, action, first)
        _act(t, simulation, head, moving, noise, record)
    yield array_inputs(layout, code, action, first)


@njit_across_files()
def _play(
    layout: InputLayout,
    simulation: tuple,
    head: tuple,
    moving: tuple,
    noise: np.ndarray,
    record: _Record,
    cell: tuple,
    initial: np.ndarray,
    memory: np.ndarray,
) -> np.ndarray:
    """All the steps of a one-layer LSTM or GRU. It moves `memory` in place, and returns every state."""
    (first, code, action), (n, rows, size), i_states = moving, memory.shape, record.i_states
    memories = np.empty((len(noise), n, rows, size), np.float32)
    for t in range(len(noise)):
        h = layer_step(array_inputs(layout, code, action, first), cell, memory, 0, 1)
        for i in range(n):
            for j in range(size):
                i_states[t, i, j] = h[i, j]
        _act(t, simulation, head, moving, noise, record)
        for i in range(n):
            for row in range(rows):
                for j in range(size):
                    memories[t, i, row, j] = memory[i, row, j]
                    if first[i]:
                        memory[i, row, j] = initial[row, j]
    return memories


@njit_across_files()
def _act(t: int, simulation: tuple, head: tuple, moving: tuple, noise: np.ndarray, record: _Record) -> None:
    """Choose and take the actions of step t. It moves the simulation and the cursor's columns in place."""
    (tables, now, time_limit, rng, returns), (first, code, action) = simulation, moving
    flags, codes, states, i_states, outputs, actions, rewards, totals = record
    n, n_actions = noise.shape[1:]
    logits = head_forward(i_states[t], head, np.zeros(n, np.int64))[1]
    for i in range(n):
        best = 0
        for a in range(n_actions):
            outputs[t, i, a] = logits[i, a]
            if logits[i, a] + noise[t, i, a] > logits[i, best] + noise[t, i, best]:
                best = a
        flags[0, t, i], codes[0, t, i, 0], states[0, t, i] = first[i], code[i, 0], now[0, i]
        now[0, i], now[1, i], reward, ended = draw_step(tables, now[0, i], best, rng.random())
        now[2, i] += 1
        returns[i] += reward
        rewards[t, i], totals[t, i, 0], totals[t, i, 1] = reward, returns[i], now[2, i]
        first[i] = flags[2, t, i] = ended or 0 < time_limit <= now[2, i]
        flags[1, t, i], codes[1, t, i, 0], states[1, t, i] = ended, now[1, i], now[0, i]
        action[i] = actions[t, i] = best
    for i in range(n):
        if first[i]:
            now[0, i], now[1, i] = draw_start(tables, rng.random())
            now[2, i], returns[i] = 0, 0.0
        code[i, 0] = now[1, i]
