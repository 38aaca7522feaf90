"""What every memory offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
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
        if "unroll" in vars(cls) and "unroll_ragged" not in vars(cls):
            cls.unroll_ragged = Memory.unroll_ragged  # type: ignore[method-assign]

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

    def unroll_ragged(self, xs: Tensor, lengths: np.ndarray, state: Any) -> Tensor:
        """The outputs [R, hidden_size] for n sequences of these lengths, end to end in xs [R, input_size].

        This pads them for `unroll`.
        """
        return with_padding(lambda padded: self.unroll(padded, state)[0], xs, lengths)


def with_padding(function: Callable[[Tensor], Tensor], rows: Tensor, lengths: np.ndarray) -> Tensor:
    """A causal function of [T, n, ...], on sequences that lie end to end. A short one repeats its last."""
    starts, time = lengths.cumsum() - lengths, np.arange(lengths.max())[:, None]
    padded = torch.as_tensor(starts + np.minimum(time, lengths - 1), device=rows.device)
    outputs = function(rows.index_select(0, padded.ravel()).unflatten(0, padded.shape))
    sequence, step = np.nonzero((time < lengths).T)
    places = torch.as_tensor(step * len(lengths) + sequence, device=rows.device)
    return outputs.flatten(0, 1).index_select(0, places)
