"""Atomic files, and checkpoints that hold only arrays and JSON."""

import json
import os
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = 1
PARTIAL = ".partial-"
_ARRAY = "__array__"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to. Its file takes the place of `path` only once all of it is on the disk."""
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:12]}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **content}, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    return _without_format(content, path)


def write_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Store nested dicts and lists of arrays and JSON values as one .npz file."""
    arrays: dict[str, Any] = {}

    def set_aside(array: np.ndarray | np.generic) -> Any:
        if isinstance(array, np.generic):
            return array.item()
        arrays[name := str(len(arrays))] = array
        return {_ARRAY: name}

    tree = json.dumps({"format": FORMAT, **state}, default=set_aside)
    with replacing(path) as partial:
        np.savez(partial, tree=np.frombuffer(tree.encode(), np.uint8), **arrays)


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            state = json.loads(
                arrays["tree"].tobytes(),
                object_hook=lambda node: arrays[node[_ARRAY]] if _ARRAY in node else node,
            )
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise ValueError(
            f"{path} is damaged or cut short, and was left as it is; "
            "restore it from a copy, or delete it to train this run from the start"
        ) from error
    return _without_format(state, path)


def _without_format(content: Any, path: Path) -> dict[str, Any]:
    found = content.pop("format", None) if isinstance(content, dict) else None
    if not isinstance(found, int):
        raise ValueError(f"{path} has no format number, so pomdp-gym did not write it")
    if found > FORMAT:
        raise ValueError(
            f"{path} has format {found}, and this version reads up to {FORMAT}; upgrade pomdp-gym"
        )
    return content
