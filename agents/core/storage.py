"""Atomic files, and the one saver of arrays and JSON. Nothing is pickled, so reading a file runs no code."""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

PARTIAL = ".partial-"
_TREE, _ARRAY = "tree", "__array__"
# Other archives of ours, by a member that each has.
_OTHER_KINDS = {
    "header": "a model; open it with load_pomdp",
    "policy.pth": "a deep agent; open it with its class",
}


def free_path(path: str | PathLike[str], overwrite: bool, keyword: str = "overwrite=True") -> Path:
    """The path, unless writing there would replace a file without leave."""
    if (file := Path(path).expanduser()).exists() and not overwrite:
        raise FileExistsError(f"{file} exists; give another path, or {keyword}")
    return file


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


def write_arrays(
    path: str | PathLike[str], content: dict[str, Any], format: int, compress: bool = False
) -> None:
    """Store nested dicts and lists of arrays and JSON values as one .npz file, at exactly `path`."""
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"only arrays and JSON values can be stored; found a {type(value).__name__}")
        arrays[name := str(len(arrays))] = value
        return {_ARRAY: name}

    tree = json.dumps({"format": format, **content}, default=set_aside)
    arrays[_TREE] = np.frombuffer(tree.encode(), np.uint8)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with replacing(Path(path)) as partial, partial.open("wb") as file:  # given a name, numpy adds a suffix
        (np.savez_compressed if compress else np.savez)(file, **arrays)


def read_arrays(path: str | PathLike[str], format: int, remedy: str = "") -> dict[str, Any]:
    """What `write_arrays` stored, in `format` or an earlier one. `remedy` ends the message for damage."""
    with Path(path).open("rb") as file:
        if not b"PK".startswith(file.read(2)):
            raise ValueError(f"{path} is not an .npz file, as a saved agent or a checkpoint is{remedy}")
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                members, content = list(stored), _tree(stored)
        except (zipfile.BadZipFile, EOFError, KeyError, ValueError, zlib.error) as error:
            raise ValueError(f"{path} is damaged or cut short ({error}){remedy}") from error
    if content is None:
        kinds = [kind for member, kind in _OTHER_KINDS.items() if member in members]
        raise ValueError(f"{path} holds {kinds[0] if kinds else 'no saved agent or checkpoint'}{remedy}")
    return without_format(content, path, format)


def _tree(stored: np.lib.npyio.NpzFile) -> Any:
    """The stored JSON with its arrays in place, or None if the archive has none."""
    if _TREE in stored:
        text, marker = stored[_TREE].tobytes().decode(), _ARRAY
    elif "pasql" in stored:  # as version 0.1 saved a PASQL agent
        text, marker = str(stored["pasql"]), "array"
    else:
        return None
    return json.loads(text, object_hook=lambda d: stored[d[marker]] if marker in d else d)


def without_format(content: Any, path: str | PathLike[str], newest: int) -> dict[str, Any]:
    """A stored dict without its format number, which may be at most `newest`."""
    found = content.pop("format", None) if isinstance(content, dict) else None
    if not isinstance(found, int):
        raise ValueError(f"{path} has no format number, so pomdp-gym did not write it")
    if found > newest:
        raise ValueError(
            f"{path} has format {found}, and this version reads up to {newest}; upgrade pomdp-gym"
        )
    return content
