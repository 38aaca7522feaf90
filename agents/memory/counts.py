"""A memory that learns nothing: it counts what followed each action."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.memory.base import Memory
from agents.memory.overrides import is_plain, is_traced
from pomdp_gym.compiling import njit

MOST_DENSE_COUNTS = 64


class CountedColumns(NamedTuple):
    """Where `Counts` finds each part of its input. A one-hot column is set where it is positive."""

    first_symbol: int
    n_parts: int  # 1, or the parts of a board that share the alphabet
    alphabet: int  # one-hot columns of each part
    first_real: int
    n_reals: int
    first_action: int
    n_actions: int


class Counts(Memory):
    """For each action, the sum of the events that have followed it in this episode. It loses their order.

    The events are the symbols, or a constant 1 if there are none, and then the reals. On a board, a symbol
    is an event only when it has just appeared in some part.

    The output has the latest events, their totals, and then `action_size` columns for each action: its sums
    and, on a board with a part for each action, that part. A sum x is shown as asinh x.
    """

    zero: Tensor

    def __init__(self, input_size: int, columns: CountedColumns) -> None:
        self.columns = columns
        self.n_events = (columns.alphabet or 1) + columns.n_reals
        has_own_part = 1 < columns.n_parts == columns.n_actions
        self.action_size = self.n_events + (columns.alphabet if has_own_part else 0)
        super().__init__(input_size, 2 * self.n_events + columns.n_actions * self.action_size)
        self.register_buffer("zero", torch.zeros(()), persistent=False)

    def initial_state(self, n: int) -> tuple[Tensor, Tensor]:
        """The totals with each action's sums, and the symbols of the step before."""
        columns, zeros = self.columns, self.zero.new_zeros
        return zeros(n, 1 + columns.n_actions, self.n_events), zeros(n, columns.n_parts, columns.alphabet)

    def step(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        first_symbol, n_parts, alphabet, first_real, n_reals, first_action, n_actions = self.columns
        x, (sums, before) = x.detach(), state
        one = torch.ones_like(x[:, :1])
        seen = (x.narrow(1, first_symbol, n_parts * alphabet) > 0).to(x.dtype).reshape(before.shape)
        symbols = seen[:, 0] if n_parts == 1 else (seen - before).amax(1).relu()
        events = torch.cat([symbols if alphabet else one, x.narrow(1, first_real, n_reals)], dim=1)
        counted = torch.cat([one, x.narrow(1, first_action, n_actions)], dim=1)
        sums = sums + counted[..., None] * events[:, None]
        shown = sums.asinh()
        own = shown[:, 1:] if self.action_size == self.n_events else torch.cat([shown[:, 1:], seen], dim=2)
        return torch.cat([events, shown[:, 0], own.flatten(1)], dim=1), (sums, seen)

    def unroll_ragged(self, xs: Tensor, lengths: np.ndarray, state: Any) -> Tensor:
        if is_traced() or not (xs.is_cpu and is_plain(self, Counts)):
            return super().unroll_ragged(xs, lengths, state)
        arrays = (each.numpy().copy() for each in state)
        outputs = count(xs.numpy(force=True), lengths, *arrays, *self.columns, self.action_size)
        return torch.from_numpy(outputs)


@njit(cache=True)
def count(
    xs: np.ndarray,
    lengths: np.ndarray,
    sums: np.ndarray,
    before: np.ndarray,
    first_symbol: int,
    n_parts: int,
    alphabet: int,
    first_real: int,
    n_reals: int,
    first_action: int,
    n_actions: int,
    action_size: int,
) -> np.ndarray:
    """`Counts.step` along sequences that lie end to end. It moves the state in place."""
    n_events = sums.shape[2]
    outputs = np.empty((len(xs), 2 * n_events + n_actions * action_size), np.float32)
    shown = np.zeros(outputs.shape[1], np.float32)
    events, totals = shown[:n_events], shown[n_events : 2 * n_events]
    own = shown[2 * n_events :].reshape(n_actions, action_size)
    row = 0
    for i, length in enumerate(lengths):
        own[:, :n_events] = np.arcsinh(sums[i, 1:])
        for x in xs[row : row + length]:
            events[:] = alphabet == 0
            events[n_events - n_reals :] = x[first_real : first_real + n_reals]
            for part in range(n_parts):
                for symbol in range(alphabet):
                    seen = x[first_symbol + part * alphabet + symbol] > 0
                    if seen and (n_parts == 1 or not before[i, part, symbol]):
                        events[symbol] = 1
                    before[i, part, symbol] = seen
                    if action_size > n_events:
                        own[part, n_events + symbol] = seen
            for event in range(n_events):
                sums[i, 0, event] += events[event]
                totals[event] = np.arcsinh(sums[i, 0, event])
            for action in range(n_actions):
                taken = x[first_action + action]
                for event in range(n_events if taken else 0):
                    sums[i, 1 + action, event] += taken * events[event]
                    own[action, event] = np.arcsinh(sums[i, 1 + action, event])
            for column in range(len(shown)):
                outputs[row, column] = shown[column]
            row += 1
    return outputs


class ActionColumns(NamedTuple):
    """An i-state begins with `common` columns, and goes on with `size` for each action."""

    common: int
    n_actions: int
    size: int

    @property
    def dense(self) -> int:
        """The leading columns that a dense layer should read. It would overfit many counts."""
        width = self.n_actions * self.size
        return self.common + (width if width <= MOST_DENSE_COUNTS else 0)


class WithCounts(Memory):
    """A learned cell and `Counts`, with their outputs side by side."""

    def __init__(self, cell: Memory, counts: Counts) -> None:
        super().__init__(cell.input_size, cell.hidden_size + counts.hidden_size)
        self.cell, self.counts = cell, counts
        common = cell.hidden_size + 2 * counts.n_events
        self.columns = ActionColumns(common, counts.columns.n_actions, counts.action_size)

    def initial_state(self, n: int) -> tuple[Any, Any]:
        return self.cell.initial_state(n), self.counts.initial_state(n)

    def step(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        learned, first = self.cell.step(x, state[0])
        counted, second = self.counts.step(x, state[1])
        return torch.cat([learned, counted], dim=1), (first, second)

    def unroll_ragged(self, xs: Tensor, lengths: np.ndarray, state: Any) -> Tensor:
        learned = self.cell.unroll_ragged(xs, lengths, state[0])
        return torch.cat([learned, self.counts.unroll_ragged(xs, lengths, state[1])], dim=1)
