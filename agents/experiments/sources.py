"""A digest of the user's code, so that runs from before and after an edit are told apart."""

import ast
import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from agents.experiments.errors import is_users_file
from agents.experiments.imports import import_named

# A run records the versions of these.
_LIBRARIES = ("agents", "gymnasium", "pomdp_gym", "sb3_contrib", "stable_baselines3", "torch")
_loaded: dict[str, tuple[Any, ast.Module]] = {}


def source_digest(name: str) -> str | None:
    """A digest of the module of `module:name`, and of the user's modules that it imports. None for a library.

    Comments, blank lines and line ends do not count. Nothing is imported.
    """
    module = name.partition(":")[0]
    package = module.partition(".")[0]
    if package in _LIBRARIES:
        return None
    if module == "__main__" and not hasattr(sys.modules[module], "__file__"):
        return _hashed([_from_notebook(name)])
    texts: dict[str, str] = {}
    pending = [module]
    while pending:
        current = pending.pop()
        top = current.partition(".")[0]
        if current in texts or top in _LIBRARIES or (file := _file(current)) is None:
            continue
        if top == package or is_users_file(str(file)):
            tree = _parsed(current, file)
            texts[current] = ast.unparse(tree)
            pending += _imported(tree, current if file.stem == "__init__" else current.rpartition(".")[0])
    return _hashed(texts[each] for each in sorted(texts)) if texts else None


def is_users_module(module: str) -> bool:
    file = _file(module)
    return module == "__main__" or (file is not None and is_users_file(str(file)))


def _hashed(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()


def _file(module: str) -> Path | None:
    if module in sys.modules:
        origin = getattr(sys.modules[module], "__file__", None)
    else:
        origin = spec.origin if (spec := _spec(module)) else None
    return Path(origin) if origin and origin.endswith(".py") else None


def _spec(module: str) -> ModuleSpec | None:
    """As `find_spec`, which would import the parents of a dotted name."""
    parent = module.rpartition(".")[0]
    if not parent:
        return getattr(sys.modules[module], "__spec__", None) if module in sys.modules else find_spec(module)
    folders = spec.submodule_search_locations if (spec := _spec(parent)) else None
    return PathFinder.find_spec(module.rpartition(".")[2], list(folders)) if folders else None


def _parsed(module: str, file: Path) -> ast.Module:
    """A loaded module goes on running its old code after an edit, so it keeps its old tree until a reload."""
    loading = getattr(sys.modules.get(module), "__spec__", None)
    if module in sys.modules and module in _loaded and _loaded[module][0] is loading:
        return _loaded[module][1]
    tree = ast.parse(file.read_bytes(), str(file))
    if module in sys.modules:
        _loaded[module] = loading, tree
    return tree


def _imported(tree: ast.Module, package: str) -> Iterator[str]:
    """All that the import statements might name as modules."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package and package.split(".")):
            yield (base := resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{base}.{alias.name}" for alias in node.names)


def _from_notebook(name: str) -> str:
    """A notebook has no file, but keeps the source of its functions, and so of a class's methods."""
    named = import_named(name) if name.partition(":")[2] else None
    members = [m for kind in getattr(named, "__mro__", ()) for m in vars(kind).values()] or [named]
    try:
        functions = [m for m in members if inspect.isfunction(m) and m.__module__ == "__main__"]
        return "".join(map(inspect.getsource, functions))
    except OSError:
        raise ValueError(f"the source of {name} cannot be read; define it in a module") from None
