"""A numba cache that notices changes in other files."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit
from numba.extending import is_jitted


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
