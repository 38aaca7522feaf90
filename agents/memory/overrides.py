"""Whether a user has changed anything that a fast path would skip."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import torch
from torch import nn
from torch.nn.modules import module as torch_module

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_GLOBAL_HOOKS = [getattr(torch_module, f"_global{name}") for name in _HOOKS]


def overrides(instance: Any, base: type, names: Iterable[str]) -> bool:
    """Whether a subclass, or the instance itself, has replaced one of these methods of `base`."""
    kind, own = type(instance), vars(instance)
    return any(name in own or getattr(kind, name) is not getattr(base, name) for name in names)


def is_plain(part: Any, *kinds: type) -> bool:
    """Whether a part has exactly one of these types, with no method replaced and no hook."""
    kind: Any = type(part)
    if kind not in kinds or not _methods(kind).isdisjoint(own := vars(part)):
        return False
    if not isinstance(part, nn.Module):
        return True
    if any(_GLOBAL_HOOKS) or any(map(own.get, _HOOKS)):
        return False
    return not any(each is not None and each._backward_hooks for each in part._parameters.values())


def is_traced() -> bool:
    """Whether torch is recording a graph, in which compiled loops have no place."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


@cache
def _methods(kind: type) -> frozenset[str]:
    return frozenset(name for name in dir(kind) if callable(getattr(kind, name, None)))
