"""Keeps a released import path working after its name has moved to another module."""

from collections.abc import Callable
from importlib import import_module
from typing import Any


def moved_to(home: str, *names: str) -> Callable[[str], Any]:
    """A module's `__getattr__`. Pickles of users' subclasses name their base class by the old path."""

    def find(name: str) -> Any:
        if name not in names:
            raise AttributeError(name)
        return getattr(import_module(home), name)

    return find
