"""From a name or a class to a checked memory, and the memories that only a policy needs."""

import inspect
import pkgutil
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.memory import CELLS, Memory, check_memory
from agents.memory.counts import CountedColumns, Counts
from agents.recurrent.actions import Actions, EnumerableActions
from agents.recurrent.settings import MemorySettings

FEWEST_COUNTED_ACTIONS = 10  # a cell can hold a fact about each of fewer
MOST_COUNTS = 1024
FEWEST_BOARD_PARTS = 9


def find_class(name: str | type, base: type, built_in: Mapping[str, type], what: str) -> Any:
    """The subclass of `base` that a built-in name, a `module:Class` or a class stands for."""
    found: Any = name
    if isinstance(name, str) and ":" not in name:
        if name.lower() not in built_in:
            choices = f"one of {', '.join(built_in)}, or " if built_in else ""
            raise ValueError(f"{what} is {name!r}; it should be {choices}module:Class")
        found = built_in[name.lower()]
    elif isinstance(name, str) and ".py:" in name:
        raise ValueError(f"{what} is {name!r}; name the module without .py, and put its folder in PYTHONPATH")
    elif isinstance(name, str):
        try:
            found = pkgutil.resolve_name(name)
        except Exception as error:
            missing = isinstance(error, ModuleNotFoundError)
            hint = "; install its package, or put its folder in PYTHONPATH" if missing else ""
            raise ValueError(
                f"cannot import the {what} {name}: {type(error).__name__}: {error}{hint}"
            ) from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ValueError(f"the {what} {name} is not a subclass of {base.__name__}")
    return found


def build_cell(
    cell: str | type, input_size: int, hidden_size: int, options: dict[str, Any], settings: dict[str, Any]
) -> Memory:
    """The cell gets all of `options`, and those of the agent's `settings` that its constructor names."""
    kind = find_class(cell, Memory, CELLS, "cell")
    named = _keywords(kind)
    for name, value in settings.items():
        # The policy reads strong_init too, of which input_init is a part. A 0 asks for nothing.
        is_read = name in (*named, "strong_init", "input_init")
        if not is_read and value not in (0, getattr(MemorySettings, name)):
            warnings.warn(
                f"{kind.__name__} does not read {name}, so {name}={value} does nothing", stacklevel=2
            )
    try:
        built = kind(input_size, hidden_size, **{k: v for k, v in settings.items() if k in named} | options)
    except TypeError as error:
        raise ValueError(f"cannot build the cell {kind.__name__} with {options}: {error}") from error
    if kind not in CELLS.values():
        check_memory(built)
    return built


def counts_for(
    input_size: int, first: int, symbol_sizes: list[int], n_reals: int, actions: Actions
) -> Counts | None:
    """For an input whose encoded observation begins at the column `first`. None where they step aside."""
    if not isinstance(actions, EnumerableActions) or actions.n < FEWEST_COUNTED_ACTIONS:
        return None
    is_board = len(symbol_sizes) >= FEWEST_BOARD_PARTS and len(set(symbol_sizes)) == 1
    n_parts, first_real = len(symbol_sizes) if is_board else 1, first + sum(symbol_sizes)
    columns = CountedColumns(
        first_symbol=first,
        n_parts=n_parts,
        alphabet=sum(symbol_sizes) // n_parts,
        first_real=first_real,
        n_reals=n_reals,
        first_action=first_real + n_reals,
        n_actions=actions.n,
    )
    counts = Counts(input_size, columns)
    return counts if counts.hidden_size <= MOST_COUNTS else None


def _keywords(kind: type) -> set[str]:
    """The names that a constructor takes, with its parents' where it passes keywords on."""
    names: set[str] = set()
    for each in kind.__mro__:
        if "__init__" in vars(each):
            parameters = inspect.signature(vars(each)["__init__"]).parameters
            names |= parameters.keys()
            if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
                break
    return names


class NoMemory(Memory):
    """The i-state is the observation, the first `hidden_size` inputs, for beliefs and windows."""

    initial: Tensor

    def __init__(self, input_size: int, hidden_size: int, gain: float = 1.0) -> None:
        super().__init__(input_size, hidden_size)
        self.gain = gain
        self.register_buffer("initial", torch.zeros(0, 0))

    def initial_state(self, n: int) -> Tensor:
        return self.initial.expand(n, -1, -1)

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.gain * x[..., : self.hidden_size], state

    unroll: Any = step

    def unroll_ragged(self, xs: Tensor, lengths: np.ndarray, state: Tensor) -> Tensor:
        return self.step(xs, state)[0]


class Feedforward(NoMemory):
    """A linear layer in a memory's place."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size)
        self.layer = nn.Linear(input_size, hidden_size)

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.layer(x), state

    unroll = step
    unroll_ragged = NoMemory.unroll_ragged


class MemoryPair(Memory):
    """A memory for the policy and one for the critic, with their outputs side by side.

    The input begins with `private` columns for each, and goes on with those that both read.
    """

    def __init__(self, actor: Memory, critic: Memory, private: int = 0) -> None:
        super().__init__(actor.input_size + private, 2 * actor.hidden_size)
        self.actor, self.critic, self.private = actor, critic, private

    def initial_state(self, n: int) -> tuple[Any, Any]:
        return self.actor.initial_state(n), self.critic.initial_state(n)

    def step(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        return self._both("step", x, state)

    def unroll(self, xs: Tensor, state: Any) -> tuple[Tensor, Any]:
        return self._both("unroll", xs, state)

    def unroll_ragged(self, xs: Tensor, lengths: np.ndarray, state: Any) -> Tensor:
        parts = zip((self.actor, self.critic), self._inputs(xs), state, strict=True)
        return torch.cat([cell.unroll_ragged(own, lengths, start) for cell, own, start in parts], dim=-1)

    def _both(self, method: str, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        for_actor, for_critic = self._inputs(x)
        acting, first = getattr(self.actor, method)(for_actor, state[0])
        judging, second = getattr(self.critic, method)(for_critic, state[1])
        return torch.cat([acting, judging], dim=-1), (first, second)

    def _inputs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        if not self.private:
            return x, x
        return torch.cat([x[..., : self.private], x[..., 2 * self.private :]], dim=-1), x[..., self.private :]
