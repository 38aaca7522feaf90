"""What every memory offers."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn


class Memory(nn.Module, ABC):
    """A cell that reads one input a step, keeps a state, and puts out the i-state.

    A state is a tensor, or a tuple or dict of tensors, each with a row for every episode. Their shapes are
    fixed, and they may have any dtype. The agent resets states itself: no episode starts inside a call.
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.input_size, self.hidden_size = input_size, hidden_size

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "step" in vars(cls) and "unroll" not in vars(cls):
            # An inherited `unroll` is a shortcut for the parent's step, and would skip this one.
            cls.unroll = Memory.unroll  # type: ignore[method-assign]

    @abstractmethod
    def initial_state(self, n: int) -> Any:
        """The state of `n` episodes before their first input. It may be learned."""

    @abstractmethod
    def step(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        """The output [n, hidden_size] and the next state, from x [n, input_size]. Leave `state` unchanged."""

    def unroll(self, xs: Tensor, state: Any) -> tuple[Tensor, Any]:
        """The outputs [T, n, hidden_size] and the last state, from xs [T, n, input_size].

        This loops over `step`. Override it where a whole sequence can be done faster.
        """
        outputs = []
        for x in xs:
            output, state = self.step(x, state)
            outputs.append(output)
        return torch.stack(outputs), state
