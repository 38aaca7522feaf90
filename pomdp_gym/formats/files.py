"""Load and save a model, in the format that the file's suffix names."""

from os import PathLike
from pathlib import Path

from pomdp_gym.formats.errors import FormatError
from pomdp_gym.formats.limits import MAX_BYTES
from pomdp_gym.formats.npz import npz_bytes, read_npz
from pomdp_gym.formats.pomdpx import read_pomdpx
from pomdp_gym.formats.reader import read_text
from pomdp_gym.formats.writer import pomdp_text
from pomdp_gym.model import POMDP, need_table

MODEL_SUFFIXES = (".pomdp", ".pomdpx", ".mdp", ".npz")


def is_model_path(text: str | PathLike[str]) -> bool:
    """Whether `text` ends, in any letter case, as a model file's name does."""
    return str(text).lower().endswith(MODEL_SUFFIXES)


def load_pomdp(path: str | PathLike[str]) -> POMDP:
    """Read a model from a .pomdp, .pomdpx, .mdp or .npz file.

    Any other suffix is read as .pomdp. A fault raises FormatError, a ValueError that names the file and line.
    """
    file = _file(path)
    try:
        if (size := file.stat().st_size) > MAX_BYTES:
            raise FormatError(f"{file} has {size:,} bytes; the limit is {MAX_BYTES:,}")
        if file.suffix.lower() == ".npz":
            return read_npz(file)
        return read_pomdpx(file) if file.suffix.lower() == ".pomdpx" else read_text(file)
    except OSError as error:
        raise FormatError(f"cannot read {path}: {error.strerror}") from error


def save_pomdp(model: POMDP, path: str | PathLike[str]) -> None:
    """Write a model at full precision: as .npz, which holds any model, or else in the .pomdp format.

    What the format cannot hold raises ValueError before any writing.
    """
    need_table(model, "a model file")
    file = _file(path)
    if file.suffix.lower() == ".pomdpx":
        raise ValueError(f"cannot write {path}: POMDPX is only read; save as .pomdp or .npz")
    file.write_bytes(npz_bytes(model) if file.suffix.lower() == ".npz" else pomdp_text(model).encode())


def _file(path: str | PathLike[str]) -> Path:
    if not isinstance(path, str | PathLike):
        raise ValueError(f"path is {path!r}; it should name a .pomdp file, or another model file")
    return Path(path).expanduser()
