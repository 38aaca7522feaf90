"""What the files of saved agents and checkpoints need beyond SB3's own."""

import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from stable_baselines3.common.save_util import load_from_zip_file, open_path

FORMAT = 4


@contextmanager
def opened(path: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """A saved agent's file, and its attributes as JSON. Nothing has been unpickled yet."""
    file = open_path(path, "r", suffix="zip")
    try:
        with zipfile.ZipFile(file) as archive:
            saved = json.loads(archive.read("data"))
        yield file, saved
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(f"{path} is not a whole saved agent: {error}") from error
    finally:
        if file is not path:
            file.close()


def check_format(found: int, what: Any) -> None:
    if found > FORMAT:
        raise ValueError(f"{what} has format {found}, past {FORMAT}; upgrade pomdp-gym")


def stored_parameters(source: Any, device: Any) -> dict[str, Any]:
    """The state of each network and optimizer, from a saved agent or from `get_parameters`."""
    return dict(source if isinstance(source, dict) else load_from_zip_file(source, False, device=device)[1])


def converted(tree: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """Nested dicts and lists, with each leaf of this kind converted."""
    if isinstance(tree, dict):
        return {key: converted(value, kind, convert) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [converted(value, kind, convert) for value in tree]
    return convert(tree) if isinstance(tree, kind) else tree
