"""The one way to check settings. The annotation gives a setting's type, and `setting` gives its bounds.

    @dataclass(frozen=True)
    class MySettings(Checked):
        period: int = setting(1, least=1, most=10_000)
        step_size: float | None = setting(None, above=0, most=1)
        learning_rate: float | Callable[[float], float] = setting(0.01, least=0)  # or a schedule
        clip: float = setting(0.5, above=0, most=math.inf)  # a number is finite, unless `most` says so
        cell: str | type = "lstm"
        replay: Literal["latest", "queues"] = "latest"

A number has no bound but those given. `MySettings(period=0)` raises a ValueError that names the setting,
and `MySettings.of(**given)` does so for a misspelt name too. A rule that joins two settings goes in
`__post_init__`, after the call of `super()`. A lone argument takes `checked("seed", seed, int, least=0)`.

Pydantic does the checking. It loads at the first check, so that `--help` does not wait for it.
"""

import difflib
import math
import reprlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Self, Union, get_args, get_origin, get_type_hints

LARGEST_WHOLE = 2**63 - 1
_NOUNS = {
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    NoneType: "None",
    str: "text",
    Path: "a path",
    dict: "a dict",
    type: "a class",
    Callable: "a function",
}


class Bounds(NamedTuple):
    least: float | None = None
    above: float | None = None
    most: float | None = None


def setting(
    default: Any, *, least: float | None = None, above: float | None = None, most: float | None = None
) -> Any:
    """A field of a `Checked` dataclass, with bounds that hold if its value is a number."""
    return field(default=default, metadata={"bounds": Bounds(least, above, most)})


@dataclass(frozen=True)
class Checked:
    """Settings that check their values, and hold each as annotated: `1e3` as an int, `1` as a float."""

    def __post_init__(self) -> None:
        own: type = type(self)
        known = kinds(own)
        for each in fields(self):
            bounds = each.metadata.get("bounds", ())
            value = checked(each.name, getattr(self, each.name), known[each.name], *bounds)
            object.__setattr__(self, each.name, value)

    @classmethod
    def names(cls) -> list[str]:
        return [each.name for each in fields(cls)]

    @classmethod
    def check_names(cls, names: Iterable[str]) -> None:
        for name in sorted(set(names).difference(cls.names())):
            raise unknown("setting", name, cls.names())

    @classmethod
    def of(cls, **given: Any) -> Self:
        cls.check_names(given)
        return cls(**given)


def checked(
    name: str,
    value: Any,
    kind: Any,
    least: float | None = None,
    above: float | None = None,
    most: float | None = None,
) -> Any:
    """`value` as the annotation `kind` holds it, or a ValueError that says what it should be."""
    bounds = Bounds(least, above, most)
    plain = value.item() if getattr(value, "shape", None) == () else value  # numpy's numbers
    if int in alternatives(kind) and float not in alternatives(kind):
        plain = int(plain) if isinstance(plain, float) and plain.is_integer() else plain
        limit = LARGEST_WHOLE if most is None else most
        if type(plain) is int and plain > limit:
            shown = f"{plain:,}" if plain <= LARGEST_WHOLE else reprlib.repr(value)
            raise ValueError(f"{name} is {shown}; the limit is {limit:,}")
    validate = _validator(kind, bounds)
    try:
        return validate(plain)
    except ValueError:
        raise ValueError(f"{name} is {reprlib.repr(plain)}; it should be {_wanted(kind, bounds)}") from None


def unknown(what: str, word: str, choices: Iterable[str]) -> ValueError:
    """The error for a misspelt name, with the nearest choices."""
    choices = list(choices)
    nearest = difflib.get_close_matches(word.lower(), choices)
    hint = f"did you mean {' or '.join(nearest)}?" if nearest else f"the choices are {', '.join(choices)}"
    return ValueError(f"unknown {what} {word!r}; {hint}")


@cache
def kinds(settings_class: type) -> dict[str, Any]:
    """The annotation of each field of a dataclass."""
    hints = get_type_hints(settings_class)
    return {each.name: hints[each.name] for each in fields(settings_class)}


def alternatives(kind: Any) -> tuple[Any, ...]:
    """The members of a union, or else the type itself."""
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


@cache
def _validator(kind: Any, bounds: Bounds) -> Callable[[Any], Any]:
    from pydantic import ConfigDict, Field, TypeAdapter

    within = Field(ge=bounds.least, gt=bounds.above, le=bounds.most)
    members = tuple(Annotated[each, within] if each in (int, float) else each for each in alternatives(kind))
    config = ConfigDict(strict=True, arbitrary_types_allowed=True, allow_inf_nan=bounds.most == math.inf)
    union: Any = Union[members]  # noqa: UP007
    return TypeAdapter(union, config=config).validate_python


def _wanted(kind: Any, bounds: Bounds) -> str:
    """An annotation in words. Pydantic's own would give a complaint for each member of a union."""
    if len(alternatives(kind)) > 1:
        return ", or ".join(_wanted(member, bounds) for member in alternatives(kind))
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin is Literal:
        return "one of " + ", ".join(map(str, arguments))
    if origin in (tuple, list) and arguments:
        count = f" of {len(arguments)}" if origin is tuple and ... not in arguments else ""
        return f"a list{count}, each item {_wanted(arguments[0], Bounds())}"
    if origin is dict and arguments and arguments[1] is not Any:
        return f"a dict, each value {_wanted(arguments[1], Bounds())}"
    return _NOUNS.get(origin, f"a {origin.__name__}") + (_range(bounds) if kind in (int, float) else "")


def _range(bounds: Bounds) -> str:
    most = None if bounds.most == math.inf else bounds.most
    limits = {"at least": bounds.least, "above": bounds.above, "at most": most}
    words = [f"{word} {limit:,}" for word, limit in limits.items() if limit is not None]
    return ", " + " and ".join(words) if words else ""
