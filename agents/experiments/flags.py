"""The flags of `train`, derived from the dataclasses of settings."""

import re
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass, make_dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict, get_args, get_origin

import tyro
from docstring_parser import parse_from_object

from agents.core.settings import alternatives, kinds
from agents.experiments.algorithms.table import algorithms
from agents.experiments.arguments import parse_arguments
from agents.experiments.options import Execution, Protocol, RunSelection, WindowSettings
from agents.experiments.values import is_named_tables

_DESCRIPTION = """Train agents: every env with every algorithm and seed.

The same command skips the runs that are finished and continues the others."""
_COMMON_NOTE = "These are the common flags. --help-all lists every flag, with each agent's settings."
_ALL_NOTE = "The deep agents' defaults shown here are replay-a2c's; a run's config.json holds its own."
_COMMON = {
    "run": ("env", "env_kwargs", "algo", "steps", "seed", "n_seeds"),
    "deep_agent": ("cell", "auxiliaries"),
    "study": ("out", "jobs", "sweep", "resume"),
}
_TITLES = {"belief-a2c": "deep_agent", "module:Class": "outside_algorithm"}


@dataclass(frozen=True)
class Starting:
    """Where else the settings can come from."""

    sweep: Path | None = None
    """A TOML file of these settings, with grids over them. Flags override it."""
    resume: Path | None = None
    """Continue the unfinished runs under this folder, with their stored settings."""
    allow_import: tuple[str, ...] = ()
    """Modules that the resumed runs may import, though no installed package has them."""


def parse_flags(args: Sequence[str], prog: str) -> dict[str, Any]:
    """The flags that the user gave, and only those. Values stay text, to be checked with a sweep file's."""
    groups, note = _flags(), _ALL_NOTE
    flags = {name: flag for group in groups.values() for name, flag in group.items()}
    if "--help-all" in args:
        args = ["--help"]
    elif "--help" in args or "-h" in args:
        groups = {group: {name: flags[name] for name in names} for group, names in _COMMON.items()}
        args, note = ["--help"], _COMMON_NOTE
    form = make_dataclass(
        "Train",
        [(title, TypedDict(title, group, total=False)) for title, group in groups.items()],  # type: ignore[operator]
    )
    config = (tyro.conf.OmitArgPrefixes, tyro.conf.HelptextFromCommentsOff)
    names = [*flags, "help_all"]
    given = parse_arguments(form, args, prog, names, description=f"{_DESCRIPTION}\n\n{note}", config=config)
    return {name: value for group in vars(given).values() for name, value in group.items()}


def _flags() -> dict[str, dict[str, Any]]:
    """Each flag's annotated type, under the first heading that has it."""
    classes = _groups()
    described = {group: dict(_describe(options)) for group, options in classes.items()}
    described["selection"]["algo"] += f" The choices: {', '.join(algorithms())}."
    groups: dict[str, dict[str, Any]] = {}
    seen = set()
    for group, options in classes.items():
        for name, kind in kinds(options).items():
            if name not in seen:
                texts = {other: about[name] for other, about in described.items() if name in about}
                groups.setdefault(group, {})[name] = _flag(kind, texts)
                seen.add(name)
    return groups


def _groups() -> dict[str, type]:
    """Each dataclass of settings, under its heading in the help. An algorithm's is its first name's."""
    groups: dict[str, type] = {"selection": RunSelection, "starting": Starting, "protocol": Protocol}
    groups |= {"execution": Execution}
    for name, entry in algorithms().items():
        if entry.settings_class not in groups.values():
            groups[_TITLES.get(name, re.sub(r"\W|^(?=\d)", "_", name) + "_agent")] = entry.settings_class
            groups.setdefault("window_agent", WindowSettings)
    return groups


@cache  # it parses source files, and a tuner may call `train` many times
def _describe(options: type) -> dict[str, str]:
    """Each field's docstring and default."""
    parts = [parse_from_object(base) for base in reversed(options.__mro__) if is_dataclass(base)]
    docs = {param.arg_name: param.description for part in parts for param in part.params if param.description}
    texts = {}
    for field in fields(options):
        default = "" if field.default is MISSING or options is Starting else field.default
        shown = " ".join(map(str, default)) if isinstance(default, tuple) else str(default)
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
    elif get_origin(members[0]) in (tuple, dict):
        typed = tuple[str, ...]
    metavar = None if typed is bool else _metavar(members[0])
    return Annotated[typed, tyro.conf.arg(help=text, metavar=metavar, help_behavior_hint="")]


def _metavar(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return "{" + ",".join(map(str, get_args(kind))) + "}"
    if get_origin(kind) is tuple:
        return _metavar(get_args(kind)[0]) + " ..."
    if get_origin(kind) is dict:
        return "NAME [KEY=VALUE] ..." if is_named_tables(kind) else "KEY=VALUE ..."
    return {int: "INT", float: "FLOAT", Path: "PATH"}.get(kind, "TEXT")
