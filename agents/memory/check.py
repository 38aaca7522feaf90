"""A checker for the cells that users write."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from agents.memory.base import Memory
from agents.memory.states import StateLayout, tensors_of

STEPS, ROWS = 6, 3
TOLERANCE = 1e-3
DRIFT = 0.02  # of the largest output: how far rounding may part `unroll` from `step` in a long episode


def check_memory(
    cell: type[Memory] | Memory,
    input_size: int = 5,
    hidden_size: int = 16,
    *,
    lengths: Sequence[int] = (40,),
    **options: Any,
) -> None:
    """Raise a ValueError with the cause, unless the cell keeps the contract of `Memory`.

    `cell` is an instance, or a class that is built with the other arguments. The check runs on a copy, in
    eval mode, and leaves torch's random numbers as they were. `lengths` are those of the unrolls in use.
    """
    kind = cell if isinstance(cell, type) else type(cell)
    if not issubclass(kind, Memory):
        raise ValueError(f"{kind.__name__} is not a subclass of agents.memory.Memory")
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        try:
            built = cell(input_size, hidden_size, **options) if isinstance(cell, type) else cell
            _check(own := copy.deepcopy(built).cpu().eval())
            _check_lengths(own, lengths)
        except ValueError as error:
            raise ValueError(f"the cell {kind.__name__} cannot be used: {error}") from error
        except Exception as error:
            raise ValueError(f"the cell {kind.__name__} raised {type(error).__name__}: {error}") from error


def _check(cell: Memory) -> None:
    xs = torch.randn(STEPS, ROWS, cell.input_size)
    outputs, states = _stepped(cell, xs)
    if not outputs.isfinite().all():
        raise ValueError("its output is NaN or infinite")
    if not _close([outputs], [_stepped(cell, xs)[0]]):
        raise ValueError(
            "the same inputs gave other outputs the second time; keep all that changes in the state, "
            "and draw random numbers only while self.training"
        )
    for row in range(ROWS):
        if not _close([outputs[:, [row]]], [_stepped(cell, xs[:, [row]])[0]]):
            raise ValueError("its rows leak: one episode's output depends on the others in the batch")
    # From the middle of an episode too, since an unroll may wrongly assume that it starts one.
    for start in (0, STEPS // 2):
        unrolled, last = _called(cell, "unroll", xs[start:], states[start])
        if not _close([unrolled[:1]], [_called(cell, "unroll", xs[start : start + 1], states[start])[0]]):
            raise ValueError("unroll differs from step: it reads the future, since later inputs change it")
        if not _close([unrolled], [outputs[start:]]):
            raise ValueError(f"unroll differs from step in its outputs, from the state after {start} steps")
        if not _close(tensors_of(last), tensors_of(states[-1])):
            raise ValueError("unroll differs from step in its last state")
    with torch.enable_grad():
        learns = any(parameter.requires_grad for parameter in cell.parameters())
        if learns and not cell.unroll(xs, cell.initial_state(ROWS))[0].requires_grad:
            raise ValueError("its outputs carry no gradient, so its parameters would never learn")


def _check_lengths(cell: Memory, lengths: Sequence[int]) -> None:
    """An unroll that works in chunks or in a window may go wrong only past their size."""
    xs, outputs = torch.randn(max(lengths), ROWS, cell.input_size), []
    state = cell.initial_state(ROWS)
    for x in xs:
        output, state = cell.step(x, state)
        outputs.append(output)
    for length in sorted(set(lengths)):
        stepped = torch.stack(outputs[:length])
        unrolled, _ = _called(cell, "unroll", xs[:length], cell.initial_state(ROWS))
        if not (finite := (stepped.isfinite() & unrolled.isfinite()).flatten(1).all(dim=1)).all():
            raise ValueError(f"its output is NaN or infinite after {int(finite.int().argmin())} steps")
        check_causality(cell, xs[:length])
        if (unrolled - stepped).abs().max() > DRIFT * stepped.abs().max():
            raise ValueError(f"unroll differs from step in its outputs, in an episode of {length} steps")


@torch.no_grad()
def check_causality(cell: Memory, xs: Tensor) -> None:
    """Raise a ValueError if the outputs of an unroll of `xs` [T, n, input_size] depend on later inputs."""
    length, n, _ = xs.shape
    # Each row takes its neighbor's inputs from a step of its own, so that not all cuts lie between chunks.
    cuts = (length - 1 - torch.arange(n) * (length // n | 1)).clamp(min=1)
    is_kept = (torch.arange(length)[:, None] < cuts).to(xs.device)
    changed = torch.where(is_kept[..., None], xs, xs.roll(1, dims=1))
    before, after = (cell.unroll(each.clone(), cell.initial_state(n))[0][is_kept] for each in (xs, changed))
    if ((before - after).abs() > TOLERANCE * before.abs().max()).any():
        raise ValueError(f"an unroll of {length} steps reads the future: later inputs change an output")


def _stepped(cell: Memory, xs: Tensor) -> tuple[Tensor, list[Any]]:
    """The outputs, and every state from the initial one on."""
    outputs, states = [], [cell.initial_state(xs.shape[1])]
    shapes = [tuple(tensor.shape) for tensor in tensors_of(states[0])]
    if not shapes or any(shape[:1] != xs.shape[1:2] for shape in shapes):
        n = xs.shape[1]
        raise ValueError(f"initial_state({n}) has the shapes {shapes}; each tensor should have {n} rows")
    for x in xs:
        output, state = _called(cell, "step", x, states[-1])
        outputs.append(output)
        states.append(state)
    return torch.stack(outputs), states


def _called(cell: Memory, method: str, x: Tensor, state: Any) -> tuple[Tensor, Any]:
    before, own_x = tensors_of(state), x.clone()
    given = StateLayout(state).state([tensor.clone() for tensor in before])
    result = getattr(cell, method)(own_x, given)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Tensor)):
        raise ValueError(f"{method} should return a pair: the output and the state")
    output, after = result
    if not _close([own_x, *tensors_of(given)], [x, *before], tolerance=0):
        raise ValueError(f"{method} changes its state or its input in place; return a new state")
    if (output.shape, output.dtype) != (wanted := (*x.shape[:-1], cell.hidden_size), torch.float32):
        raise ValueError(
            f"{method}'s output has shape {tuple(output.shape)} and {output.dtype}; "
            f"it should have shape {wanted} and torch.float32"
        )
    found, expected = ([(tuple(t.shape), t.dtype) for t in each] for each in (tensors_of(after), before))
    if found != expected:
        raise ValueError(f"{method} changed the state's shapes or dtypes from {expected} to {found}")
    return output, after


def _close(these: list[Tensor], those: list[Tensor], tolerance: float = TOLERANCE) -> bool:
    pairs = zip(these, those, strict=True)
    return all(torch.allclose(a, b, rtol=tolerance, atol=tolerance / 10, equal_nan=True) for a, b in pairs)
