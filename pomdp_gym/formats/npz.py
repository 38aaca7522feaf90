"""Our own model file: a model's arrays, bit for bit, in numpy's .npz. Nothing in it is pickled.

It holds an array for each field of `Outcomes`, then `start`, `initial_observation` (empty if none) and
`header`: JSON text with the format, its version, the discount and the names.
"""

import io
import json
import zipfile
from pathlib import Path

import numpy as np

from pomdp_gym.formats.errors import FormatError
from pomdp_gym.model import POMDP, Outcomes

FORMAT, VERSION = "pomdp-gym model", 1
MAX_UNPACKED_BYTES = 2 * 10**9  # about 58 million outcomes
NAMES = ("state_names", "action_names", "observation_names")
# numpy's letters for the types that each array may have: integer, real or boolean.
TYPES = dict(zip((*Outcomes._fields, "start", "initial_observation"), "iiiiffbbff", strict=True))


def npz_bytes(model: POMDP) -> bytes:
    names = {field: list(map(str, getattr(model, field))) for field in NAMES}
    header = {"format": FORMAT, "version": VERSION, "discount": model.discount, **names}
    arrays = {"header": np.array(json.dumps(header)), "start": model.start, **model.outcomes._asdict()}
    first = model.initial_observation
    arrays["initial_observation"] = np.empty(0) if first is None else first
    _check_bytes(sum(array.nbytes + 128 for array in arrays.values()))  # numpy puts 128 bytes before each
    content = io.BytesIO()
    np.savez_compressed(content, **arrays)
    return content.getvalue()


def read_npz(file: Path) -> POMDP:
    try:
        return _model(_arrays(file))
    except ValueError as error:
        raise FormatError(f"{file}: {error}") from error


def _arrays(file: Path) -> dict[str, np.ndarray]:
    with file.open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                _check_bytes(sum(member.file_size for member in archive.infolist()))
                return {
                    name: np.lib.format.read_array(archive.open(f"{name}.npy"), allow_pickle=False)
                    for name in ("header", *TYPES)
                    if f"{name}.npy" in archive.namelist()
                }
        except Exception as error:  # zipfile, zlib and numpy raise a dozen kinds for a damaged file
            raise ValueError(f"cannot read it as .npz: {error}") from error


def _model(arrays: dict[str, np.ndarray]) -> POMDP:
    header = _header(arrays)
    for name, kind in TYPES.items():
        if name not in arrays:
            raise ValueError(f"it lacks the array {name!r}")
        if arrays[name].dtype.kind != kind:
            raise ValueError(f"the array {name!r} has the wrong type, {arrays[name].dtype}")
    outcomes = Outcomes(*(arrays[name] for name in Outcomes._fields))
    if {column.shape for column in outcomes} != {(outcomes.state.size,)}:
        raise ValueError("the arrays of the outcomes should have one axis, and equal lengths")
    states, actions, observations = (header[field] for field in NAMES)
    first = arrays["initial_observation"] if arrays["initial_observation"].size else None
    discount = header.get("discount", "missing")
    return POMDP(outcomes, arrays["start"], discount, states, actions, observations, first, rescale=False)


def _header(arrays: dict[str, np.ndarray]) -> dict:
    try:
        header = json.loads(str(arrays["header"]))
    except (KeyError, ValueError, RecursionError):
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ValueError("save_pomdp did not write it; for arrays of your own, use POMDP.from_arrays")
    if header.get("version") != VERSION:
        raise ValueError(f"it has version {header.get('version')}, and we read {VERSION}; upgrade pomdp-gym")
    for field in NAMES:
        if not (isinstance(names := header.get(field), list) and all(isinstance(n, str) for n in names)):
            raise ValueError(f"the header's {field} should be a list of names")
    return header


def _check_bytes(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise ValueError(f"the arrays take {size:,} bytes; the limit is {MAX_UNPACKED_BYTES:,}")
