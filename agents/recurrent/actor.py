"""The policy's forward step on numpy arrays."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.memory.counts import Counts, WithCounts, count
from agents.memory.kernels import lstm_branches
from agents.memory.lru import LRU
from agents.memory.lru_arrays import lru_step, step_weights
from agents.memory.overrides import is_plain
from agents.memory.rnn import LSTM, GatedRNN
from agents.memory.states import tensors_of
from agents.recurrent.actions import ContinuousActions
from agents.recurrent.cells import MemoryPair, NoMemory
from agents.recurrent.compiled.head import head_outputs, head_weights, is_default_head
from agents.recurrent.inputs import array_inputs
from agents.recurrent.network import PolicyNetwork

Step = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]  # as `Actor.step`


class Actor:
    """Runs the policy's own torch modules. It is good until the policy's next update."""

    def __init__(self, policy: PolicyNetwork) -> None:
        self.policy = policy

    @cached_property
    def initial(self) -> np.ndarray:
        return self.policy.initial_memory(1)

    def advance(
        self,
        memory: np.ndarray,
        codes: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        first: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The i-states and the memory after observations, and the actions and rewards that led to them.

        Collection, `predict` and the tracker all take this step. Where `first` is set, no step came before.
        """
        return self.step(self.inputs(codes, actions, rewards, first), memory)

    def restarted(self, memory: np.ndarray, first: np.ndarray) -> np.ndarray:
        """With the initial state in the rows that begin an episode."""
        memory = memory.copy()
        memory[first] = self.initial
        return memory

    @torch.no_grad()
    def inputs(
        self, codes: np.ndarray, actions: np.ndarray, rewards: np.ndarray, first: np.ndarray
    ) -> np.ndarray:
        return _array(self.policy.inputs(codes, actions, rewards, first))

    @torch.no_grad()
    def step(self, inputs: np.ndarray, memory: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The i-states [N, H] and the next memory, which is a packed state."""
        i_states, state = self.policy.dynamics.step(self.policy.tensor(inputs), self.policy.unpacked(memory))
        return _array(i_states), self.policy.layout.pack(state)

    def branch(self, inputs: np.ndarray, memory: np.ndarray) -> np.ndarray:
        """The i-states for several inputs in a row from each state."""
        return self.step(inputs, memory.repeat(len(inputs) // len(memory), axis=0))[0]

    @torch.no_grad()
    def action_outputs(self, i_states: np.ndarray) -> np.ndarray:
        return _array(self.policy.action_outputs(self.policy.tensor(i_states)))

    @torch.no_grad()
    def values(self, i_states: np.ndarray) -> np.ndarray:
        return _array(self.policy.values(self.policy.tensor(i_states)))


def make_actor(policy: PolicyNetwork) -> Actor:
    """An `Actor` in which compiled code stands in for each part that the user has not changed."""
    actor: Any = Actor(policy)
    if not policy.allows_fast_paths:
        return actor
    if layout := policy.input_layout():
        actor.inputs = lambda codes, actions, _, first: array_inputs(layout, codes, actions, first)
    cell = policy.dynamics
    if step := _compiled_step(cell):
        actor.step = step
        if type(cell) is LSTM and cell.rnn.num_layers == 1:
            actor.branch = lambda inputs, memory: lstm_branches(inputs, *cell.layer_arrays()[0], memory)
    if not isinstance(policy.actions, ContinuousActions) and is_default_head(policy.action_net):
        actor.action_outputs = partial(head_outputs, head_weights(policy.action_net))
    return actor


def _compiled_step(cell: Any) -> Step | None:
    if isinstance(cell, GatedRNN) and cell.is_compiled():
        return partial(cell.array_step, cell.layer_arrays())
    if isinstance(cell, LRU) and cell.is_compiled():
        return partial(lru_step, step_weights(cell.weights()))
    if is_plain(cell, NoMemory):
        return cell.step  # it works on arrays as it is
    if is_plain(cell, MemoryPair) and not cell.private and isinstance(cell.critic, GatedRNN):
        steps = [_compiled_step(cell.actor), _compiled_step(cell.critic)]
        return partial(_paired_step, steps, cell.critic.initial.shape) if all(steps) else None
    if is_plain(cell, WithCounts) and is_plain(cell.counts, Counts) and isinstance(cell.cell, GatedRNN):
        shapes = [each.shape[1:] for each in tensors_of(cell.initial_state(1))]
        return (step := _compiled_step(cell.cell)) and partial(_counting_step, step, cell.counts, shapes)
    return None


def _counting_step(
    step: Step, counts: Counts, shapes: list, inputs: np.ndarray, memory: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    state, sums, before = _unpacked(memory, shapes)
    learned, state = step(inputs, state)
    counted = count(inputs, np.ones(len(inputs), int), sums, before, *counts.columns, counts.action_size)
    return np.concatenate([learned, counted], axis=1), _packed([state, sums, before])


def _unpacked(memory: np.ndarray, shapes: list) -> list[np.ndarray]:
    """Copies of the float32 tensors of a state that is packed as bytes."""
    floats, ends = np.ascontiguousarray(memory).view(np.float32), list(accumulate(map(math.prod, shapes)))
    parts = zip([0, *ends], ends, shapes, strict=False)
    return [floats[:, begin:end].reshape(len(memory), *shape).copy() for begin, end, shape in parts]


def _packed(states: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([each.reshape(len(each), -1) for each in states], axis=1).view(np.uint8)


def _paired_step(
    steps: list, shape: tuple[int, ...], inputs: np.ndarray, memory: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    pairs = zip(steps, _unpacked(memory, [shape, shape]), strict=True)
    outputs, states = zip(*(step(inputs, state) for step, state in pairs), strict=True)
    return np.concatenate(outputs, axis=1), _packed(states)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().contiguous().numpy()
