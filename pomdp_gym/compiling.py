"""numba's compiler, with a cache that may be missing and that notices changes in other files."""

import hashlib
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.extending import is_jitted

# `fastmath` with no reordering. numba optimizes a function again inside each caller, and which copy runs
# depends on what came from the cache. So a function that others call must round alike in all its copies.
IN_ORDER = {"contract", "nnan", "ninf", "nsz"}


def njit(*, cache: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, which goes without its cache where no folder can hold one."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiler = numba.njit  # noqa: TID251
        try:
            return compiler(cache=cache, **options)(function)
        except RuntimeError:  # "no locator available"; any other fault is raised again below
            warnings.warn(
                "no folder can hold compiled code, so each process compiles it again; "
                "set NUMBA_CACHE_DIR to a writable folder",
                stacklevel=1,  # one place, so that all the functions warn once
            )
            return compiler(**options)(function)

    return decorate


def njit_across_files(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`njit(cache=True, **options)` for a function that calls compiled functions of other files.

    numba checks only the function's own file, so it would go on running the others' old code. It names a
    cache after the function, so the name gets a digest of every file that the function can call into.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        files = [str(sys.modules[name].__file__) for name in sorted(_compiled_imports(function.__module__))]
        digest = hashlib.sha256(b"".join(Path(file).read_bytes() for file in files)).hexdigest()
        function.__qualname__ += f"_{digest[:12]}"
        return njit(cache=True, **options)(function)

    return decorate


def _compiled_imports(module: str) -> set[str]:
    """The other modules whose compiled functions this one imports by name, and theirs in turn."""
    direct = {value.__module__ for value in vars(sys.modules[module]).values() if is_jitted(value)} - {module}
    return direct.union(*map(_compiled_imports, direct))
