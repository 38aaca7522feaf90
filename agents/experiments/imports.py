"""Names of the form `module:name`: finding them, importing them, and the rule for stored ones."""

import pkgutil
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from importlib import import_module
from importlib.metadata import packages_distributions
from typing import Any

_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*(\.[^\W\d]\w*)*")


def is_name(value: Any) -> bool:
    return isinstance(value, str) and _NAME.fullmatch(value) is not None


def names_in(value: Any) -> Iterator[str]:
    """Every `module:name` among the keys and values of nested dicts and lists."""
    if isinstance(value, Mapping | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from names_in(item)
    elif is_name(value):
        yield value


def name_of(named: Any) -> str:
    """The `module:name` by which another process can import a class or a function."""
    name = f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', '')}"
    if not is_name(name):
        raise ValueError(f"{named!r} cannot be imported by name; define it at the top level of a module")
    return name


def import_named(name: str) -> Any:
    if not is_name(name):
        raise ValueError(f"{name!r} should have the form module:name, as in my_lab:MyClass")
    module, _, attribute = name.partition(":")
    try:
        import_module(module)
    except ImportError as error:
        hint = "install its package, or put its folder in PYTHONPATH"
        raise ValueError(f"{name} needs the module {module!r}: {error}; {hint}") from error
    try:
        return pkgutil.resolve_name(name)
    except AttributeError:
        hint = "; other processes cannot see a script or a notebook" if module == "__main__" else ""
        raise ValueError(f"the module {module!r} has no {attribute}{hint}") from None


def import_class(name: str, *bases: type) -> Any:
    """The class that `name` stands for. Nothing but a subclass of one of `bases` is ever returned."""
    found = import_named(name)
    if not (isinstance(found, type) and issubclass(found, bases)):
        raise ValueError(f"{name} is not a subclass of {' or '.join(base.__name__ for base in bases)}")
    return found


def check_allowed(name: str, allow_import: Collection[str] = ()) -> None:
    """Refuse a stored `module:name` unless its module is installed, loaded already, or allowed by the user.

    Any other module could be a file that came with the run.
    """
    module = name.rpartition(":")[0]
    if not module or module in sys.modules or is_named(module, allow_import):
        return
    if module.partition(".")[0] not in packages_distributions() or "__main__" in module:
        raise ValueError(
            f"this run uses the module {module!r}, which is not an installed package; "
            f"if you trust it, give --allow-import {module}"
        )


def is_named(module: str, allow_import: Collection[str]) -> bool:
    """Whether the user named this module, or a package that holds it."""
    return any(f"{module}.".startswith(f"{allowed.partition(':')[0]}.") for allowed in allow_import)
