"""A whole rollout in one compiled call, where the env and every part of the policy are ours.

It takes the same random numbers as `collect`, in the same order, and a test holds the two equal.
"""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.core.vec_env import POMDPVecEnv
from agents.memory.kernels import layer_step
from agents.recurrent.compiled.head import Head, head_forward, is_default_head
from agents.recurrent.compiled.unroll import can_unroll
from agents.recurrent.inputs import InputLayout, array_inputs
from agents.recurrent.network import PolicyNetwork
from agents.recurrent.rollout import Cursor, Overrides, Rollout, flatten
from pomdp_gym.compiling import njit_across_files
from pomdp_gym.simulator import Tables, draw_start, draw_step


def can_compile(policy: PolicyNetwork, env: VecEnv) -> bool:
    is_ours = type(env) is POMDPVecEnv and env.simulation() is not None
    return is_ours and can_unroll(policy) and is_default_head(policy.action_net)


def collect_compiled(
    policy: PolicyNetwork, env: Any, cursor: Cursor, overrides: Overrides, rng: np.random.Generator
) -> tuple[Rollout, Cursor, list[dict[str, Any]]]:
    """The rollout with every state kept, the cursor after it, and the infos of the episodes that ended."""
    cell: Any = policy.dynamics
    (mask, forced), initial = overrides, policy.initial_memory(1)[0]
    start = cursor._replace(memory=np.where(cursor.first[:, None, None], initial, cursor.memory))
    noise = policy.actions.noise(rng, mask.shape)
    noise[mask[..., None] & (forced[..., None] == np.arange(noise.shape[-1]))] = np.inf
    network = policy.input_layout(), cell.layer_arrays()[0], Head(policy.action_net).weights, initial
    moving = [column.copy() for column in (start.first, start.codes, start.actions, start.memory)]
    simulation = env.simulation()
    *columns, memories, totals = _play(*simulation, *network, *moving, noise)
    first, codes, states, i_states, outputs, actions, rewards, next_codes, next_states, terminated, done = (
        columns
    )
    infos = [{"episode": env.episode_info(total, int(length))} for total, length in totals[done].tolist()]
    latest = simulation[1][0]
    for index in np.flatnonzero(done[-1]):
        env.reset_infos[index] = {"state": int(latest[index])}
    states, next_states, now = (
        each.astype(np.int32) * policy.privileged for each in (states, next_states, latest)
    )
    kept = flatten(memories), np.arange(mask.size).reshape(mask.shape)
    steps = first, codes, states, i_states, outputs, actions, actions, rewards, next_codes, next_states
    after = Cursor(moving[0], moving[1], moving[2], rewards[-1], moving[3], now)
    return Rollout(start, ~mask, *kept, *steps, terminated, done), after, infos


@njit_across_files()
def _play(
    tables: Tables,
    now: np.ndarray,
    time_limit: int,
    rng: np.random.Generator,
    returns: np.ndarray,
    layout: InputLayout,
    cell: tuple,
    head: tuple,
    initial: np.ndarray,
    first: np.ndarray,
    code: np.ndarray,
    action: np.ndarray,
    memory: np.ndarray,
    noise: np.ndarray,
) -> tuple:
    """Moves `now`, `returns`, and the cursor's columns from `first` to `memory`, in place."""
    (length, n, n_actions), (rows, size) = noise.shape, initial.shape
    flags, states = np.empty((3, length, n), np.bool_), np.empty((2, length, n), np.int32)
    codes, actions = np.empty((2, length, n, 1), np.float32), np.empty((length, n), np.int64)
    i_states, outputs = np.empty((length, n, size), np.float32), np.empty((length, n, n_actions), np.float32)
    rewards, memories = np.empty((length, n), np.float32), np.empty((length, n, rows, size), np.float32)
    totals = np.empty((length, n, 2))  # the episode's return and length so far
    for t in range(length):
        h = layer_step(array_inputs(layout, code, action, first), cell, memory, 0, 1)
        logits = head_forward(h, head, np.zeros(n, np.int64))[1]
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
            for j in range(size):
                i_states[t, i, j] = h[i, j]
            for row in range(rows):
                for j in range(size):
                    memories[t, i, row, j] = memory[i, row, j]
                    if first[i]:
                        memory[i, row, j] = initial[row, j]
    before = flags[0], codes[0], states[0], i_states, outputs, actions
    return before + (rewards, codes[1], states[1], flags[1], flags[2], memories, totals)  # noqa: RUF005
