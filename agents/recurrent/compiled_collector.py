"""A whole rollout in compiled code, where the env and the policy's head are ours.

It takes the same random numbers as `collect`, in the same order, and a test holds the two equal.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from agents.core.vec_env import POMDPVecEnv
from agents.memory.kernels import layer_step
from agents.memory.rnn import GatedRNN
from agents.recurrent.actor import Step, make_actor
from agents.recurrent.compiled.head import HeadWeights, head_outputs, head_weights, is_default_head
from agents.recurrent.inputs import InputLayout, array_inputs
from agents.recurrent.network import PolicyNetwork
from agents.recurrent.rollout import Cursor, Overrides, Rollout, flatten, slots_of
from pomdp_gym.compiling import njit_across_files
from pomdp_gym.simulator import draw_start, draw_step


class _Record(NamedTuple):
    """What the steps fill in, under the names of `Rollout`, and then each episode's totals so far."""

    first: np.ndarray
    codes: np.ndarray
    true_states: np.ndarray
    i_states: np.ndarray
    action_outputs: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_codes: np.ndarray
    next_true_states: np.ndarray
    terminated: np.ndarray
    done: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray

    @classmethod
    def empty(cls, shape: tuple[int, ...], n_actions: int, i_state_size: int) -> "_Record":
        def column(dtype: Any, *width: int) -> np.ndarray:
            return np.empty((*shape, *width), dtype)

        return cls(
            first=column(bool),
            codes=column(np.float32, 1),
            true_states=column(np.int32),
            i_states=column(np.float32, i_state_size),
            action_outputs=column(np.float32, n_actions),
            actions=column(np.int64),
            rewards=column(np.float32),
            next_codes=column(np.float32, 1),
            next_true_states=column(np.int32),
            terminated=column(bool),
            done=column(bool),
            returns=column(np.float64),
            lengths=column(np.int64),
        )


def can_compile(policy: PolicyNetwork, env: VecEnv) -> bool:
    is_ours = type(env) is POMDPVecEnv and env.simulation() is not None
    return is_ours and policy.input_layout() is not None and is_default_head(policy.action_net)


def collect_compiled(
    policy: PolicyNetwork,
    env: Any,
    cursor: Cursor,
    overrides: Overrides,
    keep: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Rollout, Cursor, list[dict[str, Any]]]:
    """The rollout, the cursor after it, and the infos of the episodes that ended."""
    cell: Any = policy.dynamics
    (mask, forced), initial = overrides, policy.initial_memory(1)[0]
    start = cursor._replace(memory=_restarted(cursor.memory, cursor.first, initial))
    noise = policy.noise(rng, mask.shape)
    noise[mask[..., None] & (forced[..., None] == np.arange(noise.shape[-1]))] = np.inf
    moving = start.first.copy(), start.codes.copy(), start.actions.copy()
    record = _Record.empty(mask.shape, policy.actions.size, cell.hidden_size)
    # numba is slow to find the type of a tuple that holds a generator, so that goes by itself.
    tables, now, time_limit, env_rng, returns = env.simulation()
    simulation = tables, now, time_limit, returns
    game = (
        policy.input_layout(),
        simulation,
        env_rng,
        head_weights(policy.action_net),
        moving,
        noise,
        record,
    )
    memory = start.memory.copy()
    if isinstance(cell, GatedRNN) and cell.is_compiled() and cell.rnn.num_layers == 1:
        memories = flatten(_play(*game, cell.layer_arrays()[0], initial, memory))
        slots = np.arange(mask.size).reshape(mask.shape)
    else:
        step = make_actor(policy).step
        memories, slots, memory = _play_with(step, _turns(*game), record, keep, initial, memory)
    columns, privileged = record._asdict(), policy.privileged
    totals = (columns.pop(name)[record.done].tolist() for name in ("returns", "lengths"))
    infos = [{"episode": env.episode_info(*each)} for each in zip(*totals, strict=True)]
    latest = now[0].astype(np.int32)
    for index in np.flatnonzero(record.done[-1]):
        env.reset_infos[index] = {"state": int(latest[index])}
    for hidden in () if privileged else (record.true_states, record.next_true_states, latest):
        hidden.fill(0)
    allowed = np.ones(noise.shape, bool)  # a table has no masks
    rollout = Rollout(
        **columns,
        taken=record.actions,
        on_policy=~mask,
        masks=allowed,
        next_masks=allowed,
        state_size=policy.spec.state_size if privileged else 0,
        start=start,
        memories=memories,
        slots=slots,
    )
    return rollout, Cursor(*moving, record.rewards[-1], memory, latest), infos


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
    for t, done in enumerate(record.done):
        record.i_states[t], memory = step(inputs, memory)
        inputs = next(turns)
        keep[t] |= done
        memories.append(memory[keep[t]])
        memory = _restarted(memory, done, initial)
    return np.concatenate(memories), slots_of(keep), memory


@njit_across_files()
def _turns(
    layout: InputLayout,
    simulation: tuple,
    rng: np.random.Generator,
    head: HeadWeights,
    moving: tuple,
    noise: np.ndarray,
    record: _Record,
) -> Iterator[np.ndarray]:
    """Yields the cell's next input, and acts once the caller has put the i-states in the record."""
    first, code, action = moving
    for t in range(len(noise)):
        yield array_inputs(layout, code, action, first)
        _act(t, simulation, rng, head, moving, noise, record)
    yield array_inputs(layout, code, action, first)


@njit_across_files()
def _play(
    layout: InputLayout,
    simulation: tuple,
    rng: np.random.Generator,
    head: HeadWeights,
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
        _act(t, simulation, rng, head, moving, noise, record)
        for i in range(n):
            for row in range(rows):
                for j in range(size):
                    memories[t, i, row, j] = memory[i, row, j]
                    if first[i]:
                        memory[i, row, j] = initial[row, j]
    return memories


@njit_across_files()
def _act(
    t: int,
    simulation: tuple,
    rng: np.random.Generator,
    head: HeadWeights,
    moving: tuple,
    noise: np.ndarray,
    record: _Record,
) -> None:
    """Choose and take the actions of step t. It moves the simulation and the cursor's columns in place."""
    tables, now, time_limit, returns = simulation
    state, observation, elapsed = now[0], now[1], now[2]
    first, code, action = moving
    n, n_actions = noise.shape[1:]
    logits = head_outputs(head, record.i_states[t])
    for i in range(n):
        best = 0
        for a in range(n_actions):
            record.action_outputs[t, i, a] = logits[i, a]
            if logits[i, a] + noise[t, i, a] > logits[i, best] + noise[t, i, best]:
                best = a
        record.first[t, i], record.codes[t, i, 0], record.true_states[t, i] = first[i], code[i, 0], state[i]
        state[i], observation[i], reward, terminated = draw_step(tables, state[i], best, rng.random())
        elapsed[i] += 1
        returns[i] += reward
        action[i] = record.actions[t, i] = best
        first[i] = record.done[t, i] = terminated or 0 < time_limit <= elapsed[i]
        record.rewards[t, i], record.terminated[t, i] = reward, terminated
        record.next_codes[t, i, 0], record.next_true_states[t, i] = observation[i], state[i]
        record.returns[t, i], record.lengths[t, i] = returns[i], elapsed[i]
    for i in range(n):
        if first[i]:
            state[i], observation[i] = draw_start(tables, rng.random())
            elapsed[i], returns[i] = 0, 0.0
        code[i, 0] = observation[i]
