"""From what a user typed, or a file stored, to the value that a setting holds."""

import json
import reprlib
from collections.abc import Mapping
from contextlib import suppress
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from agents.core.settings import alternatives, checked, kinds
from agents.experiments.env_spec import parse_keywords, parse_named, parse_value
from agents.experiments.imports import name_of


def convert(name: str, value: Any, kind: Any) -> Any:
    """The value as its setting holds it, so that `1e3`, `1000` and `"1000"` all name the same run."""
    # Text comes last because it accepts every word, "none" included.
    members = sorted(alternatives(kind), key=lambda member: member in (str, Path))
    readings = [_read(name, value, member) for member in members]
    for member, reading in zip(members, readings, strict=True):
        with suppress(ValueError):
            return checked(name, reading, member)
    try:
        return checked(name, readings[0], kind)
    except ValueError as error:
        hint = " (to try several values, put them under [grid])" if isinstance(value, list) else ""
        raise ValueError(f"{error}{hint}") from None


def converted(options: type, given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the given values that are fields of a dataclass, each as its field holds it."""
    return {name: convert(name, given[name], kind) for name, kind in kinds(options).items() if name in given}


def build(options: Any, given: Mapping[str, Any]) -> Any:
    return options(**converted(options, given))


def plain(value: Any) -> Any:
    """A Python caller's value as JSON holds it. A class or a function becomes its `module:name`."""
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if callable(value):
        return name_of(value)
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    if isinstance(value, PathLike):
        return fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"a run cannot store {reprlib.repr(value)}; give numbers, text, lists, dicts or names")


def is_named_tables(kind: Any) -> bool:
    """Whether the annotation is that of wrappers or losses: each name with a dict of options."""
    return get_origin(kind) is dict and get_origin(get_args(kind)[1]) is dict


def _read(name: str, value: Any, kind: Any) -> Any:
    """What the words of a flag, or a value of TOML or JSON, stand for in a setting of this kind."""
    origin = get_origin(kind)
    if origin is dict:
        return _read_table(name, value, kind)
    if kind is Path and isinstance(value, str | Path):
        return Path(value).expanduser()
    if kind in (str, Any):
        return json.dumps(value) if kind is str and isinstance(value, list) else value
    if isinstance(value, str):
        value = [value] if kind == tuple[str, ...] else parse_value(value)
    if origin is Literal:
        return {str(choice).lower(): choice for choice in get_args(kind)}.get(str(value).lower(), value)
    if origin is tuple and isinstance(value, list | tuple):
        return tuple(convert(f"an item of {name}", item, get_args(kind)[0]) for item in value)
    return value


def _read_table(name: str, value: Any, kind: Any) -> Any:
    words = [value] if isinstance(value, str) else value
    if isinstance(words, list | tuple) and all(isinstance(word, str) for word in words):
        parse = parse_named if is_named_tables(kind) else parse_keywords
        return parse(words, "--" + name.replace("_", "-"))
    return json.loads(json.dumps(value, default=str))  # TOML has dates
