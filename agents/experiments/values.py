"""Check a typed or stored value against a setting's annotation."""

import difflib
import json
import math
import reprlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from functools import cache
from os import PathLike, fspath
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from agents.experiments.env_spec import parse_keywords, parse_named, parse_value
from agents.experiments.imports import name_of

LARGEST_WHOLE = 2**63 - 1
_NOUNS = {int: "a whole number", float: "a number", bool: "true or false", NoneType: "none", Path: "a path"}


def convert(name: str, value: Any, kind: Any) -> Any:
    """The value as its setting holds it, so that `1e3`, `1000` and `"1000"` all name the same run."""
    try:
        return _convert(name, value, kind)
    except OverflowError:
        raise ValueError(f"{name} is {reprlib.repr(value)}, which is past every limit") from None
    except TypeError:
        hint = " (to try several values, put them under [grid])" if isinstance(value, list) else ""
        raise ValueError(f"{name} is {reprlib.repr(value)}; it should be {describe(kind)}{hint}") from None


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


@cache
def kinds(options: type) -> dict[str, Any]:
    """The annotation of each field of a dataclass."""
    hints = get_type_hints(options)
    return {field.name: hints[field.name] for field in fields(options)}


def alternatives(kind: Any) -> tuple[Any, ...]:
    """The members of a union, or else the type itself."""
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def is_named_tables(kind: Any) -> bool:
    """Whether the annotation is that of wrappers or losses: each name with a dict of options."""
    return get_origin(kind) is dict and get_origin(get_args(kind)[1]) is dict


def describe(kind: Any) -> str:
    if len(alternatives(kind)) > 1:
        return " or ".join(map(describe, alternatives(kind)))
    if get_origin(kind) is Literal:
        return "one of " + ", ".join(map(str, get_args(kind)))
    if get_origin(kind) is tuple:
        return f"a list, each item {describe(get_args(kind)[0])}"
    if get_origin(kind) is dict:
        return (
            "names, or a table of their options" if is_named_tables(kind) else "key=value words, or a table"
        )
    return _NOUNS.get(kind, "text")


def unknown(what: str, word: str, choices: Iterable[str]) -> ValueError:
    """The error for a misspelt name, with the nearest choices."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word.lower(), choices)
    hint = f"did you mean {' or '.join(nearest)}?" if nearest else f"the choices are {', '.join(choices)}"
    return ValueError(f"unknown {what} {word!r}; {hint}")


def _convert(name: str, value: Any, kind: Any) -> Any:
    if kind is Any:
        return value
    if len(alternatives(kind)) > 1:
        # Text comes last because it accepts every word, "none" included.
        for member in sorted(alternatives(kind), key=lambda member: member in (str, Path)):
            with suppress(TypeError):
                return _convert(name, value, member)
        raise TypeError
    if get_origin(kind) is dict:
        return _convert_dict(name, value, kind)
    if kind == tuple[str, ...] and isinstance(value, str):
        return (value,)
    if kind is str and isinstance(value, list):
        return json.dumps(value)
    if kind in (str, Path):
        if not isinstance(value, str | Path):
            raise TypeError
        return Path(value).expanduser() if kind is Path else str(value)
    read = parse_value(value) if isinstance(value, str) else value
    if get_origin(kind) is Literal:
        for choice in get_args(kind):
            if str(choice).lower() == str(read).lower():
                return choice
    elif get_origin(kind) is tuple:
        if isinstance(read, list | tuple):
            return tuple(_convert(name, item, get_args(kind)[0]) for item in read)
    elif kind in (int, float):
        if type(read) in (int, float) and math.isfinite(read) and (kind is float or read % 1 == 0):
            if kind is int and abs(read) > LARGEST_WHOLE:
                raise OverflowError
            return kind(read)
    elif type(read) is (get_origin(kind) or kind):
        return read
    raise TypeError


def _convert_dict(name: str, value: Any, kind: Any) -> dict[str, Any]:
    named, words = is_named_tables(kind), [value] if isinstance(value, str) else value
    if isinstance(words, list | tuple) and all(isinstance(word, str) for word in words):
        return (parse_named if named else parse_keywords)(words, "--" + name.replace("_", "-"))
    if not isinstance(value, Mapping) or (named and not all(isinstance(v, Mapping) for v in value.values())):
        raise TypeError
    return json.loads(json.dumps(dict(value), default=str))  # TOML has dates
