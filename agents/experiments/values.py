"""Check a typed or stored value against a setting's annotation."""

import difflib
import json
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from agents.experiments.env_spec import parse_value

_NOUNS = {int: "a whole number", float: "a number", bool: "true or false", NoneType: "none", Path: "a path"}


def convert(name: str, value: Any, kind: Any) -> Any:
    """The value as its setting holds it, so that `1e3`, `1000` and `"1000"` all name the same run."""
    try:
        return _convert(value, kind)
    except TypeError:
        hint = " (to try several values, put them under [grid])" if isinstance(value, list) else ""
        raise ValueError(f"{name} is {value!r}; it should be {describe(kind)}{hint}") from None


@cache
def kinds(options: type) -> dict[str, Any]:
    """The annotation of each field of a dataclass."""
    hints = get_type_hints(options)
    return {field.name: hints[field.name] for field in fields(options)}


def alternatives(kind: Any) -> tuple[Any, ...]:
    """The members of a union, or else the type itself."""
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def describe(kind: Any) -> str:
    if len(alternatives(kind)) > 1:
        return " or ".join(map(describe, alternatives(kind)))
    if get_origin(kind) is Literal:
        return "one of " + ", ".join(map(str, get_args(kind)))
    if get_origin(kind) is tuple:
        return f"a list, each item {describe(get_args(kind)[0])}"
    return _NOUNS.get(kind, "text")


def unknown(what: str, word: str, choices: Iterable[str]) -> ValueError:
    """The error for a misspelt name, with the nearest choices."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word.lower(), choices)
    hint = f"did you mean {' or '.join(nearest)}?" if nearest else f"the choices are {', '.join(choices)}"
    return ValueError(f"unknown {what} {word!r}; {hint}")


def _convert(value: Any, kind: Any) -> Any:
    if len(alternatives(kind)) > 1:
        # Text comes last because it accepts every word, "none" included.
        for member in sorted(alternatives(kind), key=lambda member: member in (str, Path)):
            with suppress(TypeError):
                return _convert(value, member)
        raise TypeError
    if kind is str and isinstance(value, list):
        return json.dumps(value)
    if kind in (str, Path):
        if not isinstance(value, str | Path):
            raise TypeError
        return kind(value)
    read = parse_value(value) if isinstance(value, str) else value
    if get_origin(kind) is Literal:
        for choice in get_args(kind):
            if str(choice).lower() == str(read).lower():
                return choice
    elif get_origin(kind) is tuple:
        if isinstance(read, list | tuple):
            return tuple(_convert(item, get_args(kind)[0]) for item in read)
    elif kind in (int, float):
        if type(read) in (int, float) and math.isfinite(read) and (kind is float or read % 1 == 0):
            return kind(read)
    elif type(read) is kind:
        return read
    raise TypeError
