"""Parsing any command's flags, so that all commands treat a bad one in the same way."""

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tyro

from agents.core.settings import unknown
from agents.experiments.values import convert


def parse_arguments(form: Any, args: Sequence[str], prog: str, names: Iterable[str], **options: Any) -> Any:
    """`tyro.cli(form)`, with a ValueError for a wrong flag. `names` are the flags, with underscores."""
    flags = sorted("--" + name.replace("_", "-") for name in names)
    given = Counter(arg.partition("=")[0].replace("_", "-") for arg in args if arg.startswith("--"))
    for flag, count in given.items():
        if not {flag, flag.replace("--no-", "--", 1)} & {*flags, "--help", "--"}:
            raise unknown("flag", flag, flags)
        if count > 1:
            raise ValueError(
                f"{flag} is given {count} times; give it once, with several values if it takes them"
            )
    parsed, strays = tyro.cli(form, args=args, prog=prog, return_unknown_args=True, **options)
    if strays and strays[0].startswith("-"):
        raise unknown("flag", strays[0].partition("=")[0], flags)
    if strays:
        raise ValueError(
            f"{strays[0]!r} belongs to no flag; a switch takes no value, and a grid goes in a file"
        )
    return parsed


def call_with_arguments(function: Callable[..., Any], args: Sequence[str], prog: str) -> Any:
    """Call a command whose parameters are its flags, once all of them have been read."""

    @functools.wraps(function)
    def postponed(*positional: Any, **named: Any) -> Callable[[], Any]:
        return functools.partial(function, *positional, **named)

    parameters = inspect.signature(function).parameters.values()
    names = [each.name for each in parameters if each.kind is not each.POSITIONAL_ONLY]
    return parse_arguments(postponed, args, prog, names, registry=_numbers_as_in_train())()


def _numbers_as_in_train() -> tyro.constructors.ConstructorRegistry:
    """1e3 is a whole number too."""
    registry = tyro.constructors.ConstructorRegistry()

    @registry.primitive_rule
    def _(info: tyro.constructors.PrimitiveTypeInfo) -> tyro.constructors.PrimitiveConstructorSpec | None:
        if info.type is not int:
            return None
        return tyro.constructors.PrimitiveConstructorSpec(
            nargs=1,
            metavar="INT",
            instance_from_str=lambda words: convert("the value", words[0], int),
            is_instance=lambda value: isinstance(value, int),
            str_from_instance=lambda value: [str(value)],
        )

    return registry
