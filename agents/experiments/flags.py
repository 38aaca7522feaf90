"""The flags of `train`, derived from the dataclasses of settings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, get_args, get_origin

import tyro
from docstring_parser import parse_from_object

from agents.experiments.options import Execution, Protocol, Selection, Window, settings_class
from agents.experiments.values import alternatives, kinds, unknown

_DESCRIPTION = """Train agents: every env with every algorithm and seed.

The same command skips the runs that are finished and continues the others. The deep agents' defaults
shown here are replay-a2c's; a run's config.json holds the values that it used."""
_SWEEP = "A TOML file of these settings, with grids over them. Flags override it."
_GROUPS = {
    "selection": Selection,
    "protocol": Protocol,
    "execution": Execution,
    "deep_agent": settings_class("replay-a2c"),
    "window_agent": Window,
    "pasql": settings_class("pasql"),
}


def parse_flags(args: Sequence[str], prog: str) -> dict[str, Any]:
    """The flags that the user gave, and only those. Values stay text, to be checked with a sweep file's."""
    groups: dict[str, dict[str, Any]] = {group: {} for group in _GROUPS}
    groups["selection"]["sweep"] = Annotated[
        str, tyro.conf.arg(help=_SWEEP, metavar="FILE", help_behavior_hint="")
    ]
    seen = set()
    described = {group: _describe(options) for group, options in _GROUPS.items()}
    for group, options in _GROUPS.items():
        for name, kind in kinds(options).items():
            if name not in seen:
                texts = {other: about[name] for other, about in described.items() if name in about}
                groups[group][name] = _flag(kind, texts)
                seen.add(name)
    form = make_dataclass(
        "Train",
        [(group, TypedDict(group, flags, total=False)) for group, flags in groups.items()],  # type: ignore[operator]
    )
    given: Any
    given, strays = tyro.cli(
        form,
        args=args,
        prog=prog,
        description=_DESCRIPTION,
        return_unknown_args=True,
        config=(tyro.conf.OmitArgPrefixes,),
    )
    if strays and not strays[0].startswith("-"):
        raise ValueError(
            f"{strays[0]!r} belongs to no flag; a switch takes no value, and a grid goes in --sweep FILE"
        )
    if strays:
        flags = ("--" + name.replace("_", "-") for name in sorted({*seen, "sweep"}))
        raise unknown("flag", strays[0].partition("=")[0], flags)
    for flag, count in Counter(arg.partition("=")[0] for arg in args if arg.startswith("--")).items():
        if count > 1:
            raise ValueError(
                f"{flag} is given {count} times; give it once, with several values if it takes them"
            )
    return {name: value for flags in vars(given).values() for name, value in flags.items()}


def _describe(options: type) -> dict[str, str]:
    """Each field's docstring and default."""
    docs = {param.arg_name: param.description or "" for param in parse_from_object(options).params}
    texts = {}
    for field in fields(options):
        shown = " ".join(map(str, field.default)) if isinstance(field.default, tuple) else str(field.default)
        texts[field.name] = " ".join(docs.get(field.name, "").split()) + (
            f" (default: {shown})" if shown else ""
        )
    return texts


def _flag(kind: Any, texts: dict[str, str]) -> Any:
    first, *others = texts
    text = texts[first] + "".join(f" With {group}: {texts[group]}" for group in others)
    members = alternatives(kind)
    typed: Any = str
    if bool in members:
        typed = bool
    elif get_origin(members[0]) is tuple:
        typed = tuple[str, ...]
    metavar = None if typed is bool else _metavar(members[0])
    return Annotated[typed, tyro.conf.arg(help=text, metavar=metavar, help_behavior_hint="")]


def _metavar(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return "{" + ",".join(map(str, get_args(kind))) + "}"
    if get_origin(kind) is tuple:
        return _metavar(get_args(kind)[0]) + " ..."
    return {int: "INT", float: "FLOAT", Path: "PATH"}.get(kind, "TEXT")
