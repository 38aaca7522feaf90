"""Agent states: the finite memories that a table can be indexed by."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import ArrayLike

from agents.tabular.checks import MAX_ENTRIES, check_table_size, indices, numbers
from pomdp_gym._checks import whole_number
from pomdp_gym.model import POMDP
from pomdp_gym.windows import WindowTracker


@dataclass(frozen=True)
class Window:
    """The last `size` steps. On a Discrete space, z is `np.ravel_multi_index` of a `WindowObservation`."""

    size: int
    include_actions: bool = True

    def __post_init__(self) -> None:
        whole_number("the window's size", self.size)


@dataclass(frozen=True, eq=False)
class Controller:
    """A finite-state controller.

    `update[z, y, a]` is the agent state after action a led to observation y. `initial[y]` is the agent
    state after a reset that showed y; a single number serves for every y.
    """

    update: ArrayLike
    initial: ArrayLike = 0


AgentState = Window | Controller | None  # None is the last observation


class StateUpdate(NamedTuple):
    """Any agent state, in one form: z' = (z · shift) mod size + table[z mod len(table), y, a].

    A controller has no shift. A window shifts its digits and has a table of one row, where a table with
    a row for each z would outgrow Q itself.
    """

    size: int
    shift: int
    table: np.ndarray
    initial: np.ndarray

    def after(self, z: Any, observation: Any, action: Any) -> Any:
        """The next agent state, for numbers or arrays."""
        return z * self.shift % self.size + self.table[z % len(self.table), observation, action]


def make_state_update(agent_state: AgentState, n_symbols: int, n_actions: int) -> StateUpdate:
    """The memory of an agent that can see `n_symbols` different observations."""
    check_table_size(1, n_symbols, n_actions)
    if agent_state is None:
        symbols = np.arange(n_symbols)
        table = np.broadcast_to(symbols[:, None], (1, n_symbols, n_actions))
        return StateUpdate(n_symbols, 0, table, symbols)
    if isinstance(agent_state, Window):
        return _window_memory(agent_state, n_symbols, n_actions)
    if isinstance(agent_state, Controller):
        return _controller_memory(agent_state, n_symbols, n_actions)
    raise ValueError(f"agent_state is {agent_state!r}; it should be None, a Window or a Controller")


def count_symbols(model: POMDP) -> int:
    """The size of the env's observation space, which has "nothing yet" if a reset shows nothing."""
    return model.n_observations + (model.initial_observation is None)


def _window_memory(window: Window, n_symbols: int, n_actions: int) -> StateUpdate:
    """The window's symbols as the digits of one number, with a digit for each step."""
    actions = Discrete(n_actions) if window.include_actions else None
    step = WindowTracker(Discrete(n_symbols), actions, 1)
    base = int(np.prod(step.blank + 1))
    if window.size * np.log(base) > np.log(MAX_ENTRIES):
        raise ValueError(
            f"a window of {window.size} steps has {base}^{window.size} agent states, which is too large: "
            f"a table's limit is {MAX_ENTRIES:,} entries; use a shorter window"
        )
    seen, taken = np.indices((n_symbols, n_actions)).reshape(2, -1)
    first, later = step.start(np.arange(n_symbols)), step.update(step.start(seen), taken, seen)
    initial, table = (np.ravel_multi_index(tuple(steps.T), step.blank + 1) for steps in (first, later))
    size = base ** int(window.size)  # the last number is all padding
    return StateUpdate(size, base, table.reshape(1, n_symbols, n_actions), size - base + initial)


def _controller_memory(controller: Controller, n_symbols: int, n_actions: int) -> StateUpdate:
    shape = numbers("the controller's update", controller.update).shape
    if shape[1:] != (n_symbols, n_actions) or not shape[0]:
        raise ValueError(
            f"the controller's update has shape {shape}; it should be (Z, {n_symbols}, {n_actions}), "
            "for agent state, observation and action"
        )
    update = indices("the controller's update", controller.update, shape[0])
    initial = indices("the controller's initial", controller.initial, shape[0])
    if initial.shape not in ((), (n_symbols,)):
        raise ValueError(f"the controller's initial has shape {initial.shape}; it should be ({n_symbols},)")
    return StateUpdate(shape[0], 0, update, np.full(n_symbols, initial))
