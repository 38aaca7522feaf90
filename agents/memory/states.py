"""Handling a state without knowing what is in it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor


def tensors_of(state: Any) -> list[Tensor]:
    """The tensors of a state, in a fixed order."""
    if isinstance(state, Tensor):
        return [state]
    if not isinstance(state, dict | tuple | list):
        raise ValueError(f"a state holds a {type(state).__name__}; use a tensor, or a tuple or dict of them")
    parts = [state[key] for key in sorted(state)] if isinstance(state, dict) else state
    return [tensor for part in parts for tensor in tensors_of(part)]


def where(rows: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """`chosen` in the rows that the mask marks, and `other` in the rest."""
    return torch.where(rows.view(-1, *[1] * (other.ndim - 1)), chosen, other)


class StateLayout:
    """Turns a cell's states into arrays with a row for each episode, and back, so that they can be stored.

    A state that is one float32 tensor is stored as it is. Any other is stored as its bytes.
    """

    def __init__(self, example: Any) -> None:
        tensors = tensors_of(example)
        self.shapes = [tuple(tensor.shape[1:]) for tensor in tensors]
        self._dtypes = [tensor.dtype for tensor in tensors]
        self._example = _rebuilt(example, (torch.empty(0) for _ in tensors))
        self._as_is = self._dtypes == [torch.float32]
        self._widths = [math.prod(tensor.shape[1:]) * tensor.element_size() for tensor in tensors]
        self.row_bytes = sum(self._widths)

    def state(self, tensors: Sequence[Tensor]) -> Any:
        """The inverse of `tensors_of`."""
        return _rebuilt(self._example, iter(tensors))

    def pack(self, state: Any) -> np.ndarray:
        tensors = [tensor.detach().cpu() for tensor in tensors_of(state)]
        if self._as_is:
            return tensors[0].contiguous().numpy()
        rows = [
            _copy(tensor.flatten()).view(torch.uint8).view(len(tensor), width)
            for tensor, width in zip(tensors, self._widths, strict=True)
        ]
        return torch.cat(rows, dim=1).numpy()

    def unpack(self, packed: np.ndarray, device: torch.device) -> Any:
        rows = torch.as_tensor(packed, device=device)
        if self._as_is:
            return self.state([rows])
        parts = zip(rows.split(self._widths, dim=1), self._dtypes, self.shapes, strict=True)
        return self.state(
            [_copy(part.flatten()).view(dtype).view(len(rows), *shape) for part, dtype, shape in parts]
        )


def _copy(tensor: Tensor) -> Tensor:
    """Viewing memory as another dtype needs it aligned and without gaps."""
    return tensor.new_empty(len(tensor)).copy_(tensor)


def _rebuilt(like: Any, tensors: Iterator[Tensor]) -> Any:
    if isinstance(like, Tensor):
        return next(tensors)
    if isinstance(like, dict):
        return {key: _rebuilt(like[key], tensors) for key in sorted(like)}
    parts = [_rebuilt(part, tensors) for part in like]
    return type(like)(*parts) if hasattr(like, "_fields") else type(like)(parts)
