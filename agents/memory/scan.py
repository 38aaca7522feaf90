"""The linear recurrence h[t] = a[t] * h[t - 1] + b[t], over a whole sequence in one call."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from agents.memory.overrides import is_traced
from pomdp_gym.compiling import njit

COMPILED_DTYPES = (torch.float32, torch.float64, torch.complex64, torch.complex128)


def linear_scan(a: Tensor, b: Tensor, h0: Tensor) -> Tensor:
    """Every h[t] = a[t] * h[t - 1] + b[t], as [T, n, size], where `h0` is the h before the first step.

    `b` is [T, n, size], or has more dimensions. `a` broadcasts to it, so a constant decay may be [size], and
    `h0` broadcasts to one step of it. Each may be real or complex, and gets its gradient.
    """
    if not (b.ndim and len(b) and _fits(a.shape, b.shape) and _fits(h0.shape, b.shape[1:])):
        raise ValueError(
            f"a, b and h0 have the shapes {tuple(a.shape)}, {tuple(b.shape)} and {tuple(h0.shape)}; "
            "b should be [T, n, size] with T ≥ 1, a should broadcast to it, and h0 to [n, size]"
        )
    if len(b) == 1:
        return torch.addcmul(b, a, h0)
    dtype = torch.promote_types(torch.result_type(a, b), h0.dtype)
    if not b.is_cpu or dtype not in COMPILED_DTYPES or is_traced():
        return stepped_scan(a, b, h0)
    a_steps = len(a) if a.ndim == b.ndim else 1
    return _CompiledScan.apply(
        a.to(dtype).expand(a_steps, *b.shape[1:]), b.to(dtype), h0.to(dtype).expand(b.shape[1:])
    )


def stepped_scan(a: Tensor, b: Tensor, h0: Tensor) -> Tensor:
    """`linear_scan` in plain torch, for any device."""
    h, states = h0, []
    for decay, drive in zip(a.expand_as(b), b, strict=True):
        h = torch.addcmul(drive, decay, h)
        states.append(h)
    return torch.stack(states)


def _fits(shape: torch.Size, target: torch.Size) -> bool:
    pairs = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(size in (1, wanted) for size, wanted in pairs)


class _CompiledScan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, h0: Tensor) -> Tensor:
        h = torch.from_numpy(_scan(_rows(a), _rows(b), _rows(h0[None])[0]).reshape(b.shape))
        ctx.save_for_backward(a, h0, h)
        return h

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_h: Tensor) -> tuple[Tensor, ...]:
        a, h0, h = ctx.saved_tensors
        found = _scan_gradients(_rows(a), _rows(h0[None])[0], _rows(h), _rows(d_h))
        return tuple(torch.from_numpy(d).view(of.shape) for d, of in zip(found, (a, h, h0), strict=True))


def _rows(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True)).reshape(len(tensor), -1)


@njit(cache=True)
def _scan(a: np.ndarray, b: np.ndarray, h0: np.ndarray) -> np.ndarray:
    """The scan with each step flattened to a row. `a` has a row for each step, or one for all."""
    h = np.empty_like(b)
    for t in range(len(b)):
        decay, before, drive, after = a[t % len(a)], h[t - 1] if t else h0, b[t], h[t]
        for j in range(len(after)):
            after[j] = decay[j] * before[j] + drive[j]
    return h


@njit(cache=True)
def _scan_gradients(a: np.ndarray, h0: np.ndarray, h: np.ndarray, d_h: np.ndarray) -> tuple[np.ndarray, ...]:
    """The gradients at a, b and h0. The conjugates are torch's convention for complex numbers."""
    d_a, d_b, later = np.zeros_like(a), np.empty_like(h), np.zeros_like(h0)
    for t in range(len(h) - 1, -1, -1):
        decay, d_decay, before = a[t % len(a)], d_a[t % len(a)], h[t - 1] if t else h0
        above, total = d_h[t], d_b[t]
        for j in range(len(total)):
            total[j] = above[j] + later[j]
        for j in range(len(total)):
            d_decay[j] += total[j] * np.conj(before[j])
        for j in range(len(total)):
            later[j] = total[j] * np.conj(decay[j])
    return d_a, d_b, later
