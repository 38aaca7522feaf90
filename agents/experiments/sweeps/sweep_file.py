"""Reading a sweep file: settings, grids over them, and groups."""

import itertools
import math
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from agents.core.settings import kinds, unknown
from agents.experiments.options import MAX_RUNS, Execution
from pomdp_gym.formats import is_model_path

Given = dict[str, Any]
Axes = dict[str, list[Any]]
MAX_BYTES = 10_000_000


def read_sweep(path: Path, run_keys: set[str]) -> list[Given]:
    """Every point of a sweep file's grids. `run_keys` are the settings that may differ between runs."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"the file is too large; the limit is {MAX_BYTES:,} bytes")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        top = _table(document, {*run_keys, *kinds(Execution), "grid", "group"})
        groups = top.pop("group", [{}])
        if not (isinstance(groups, list) and groups):
            raise ValueError("write each group as [[group]], with double brackets")
        points: list[Given] = []
        shared = _axes(top, run_keys, {})
        for group in groups:
            axes = _axes(_table(group, {*run_keys, "grid"}), run_keys, shared)
            check_size(len(points) + math.prod(map(len, axes.values())))
            points += [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from error
    return [{name: _value(name, value, path.parent) for name, value in point.items()} for point in points]


def check_size(count: int) -> None:
    if count > MAX_RUNS:
        raise ValueError(f"this sweep has {count:,} runs or more; the limit is {MAX_RUNS:,}")


def merged(earlier: Any, later: Any) -> Any:
    """A table adds its keys to an earlier table, at any depth. Any other value, and {}, takes its place."""
    return _deep_union(earlier, later) if later else later


def _deep_union(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: _deep_union(earlier.get(key), value) for key, value in later.items()}


def _axes(table: Given, run_keys: set[str], inherited: Axes) -> Axes:
    """The values that each setting takes: the inherited, then the table's own, then those of its grid."""
    layers = [(name, [value]) for name, value in table.items() if name != "grid"]
    for name, values in _table(table.get("grid", {}), run_keys).items():
        if name in table and not (isinstance(values, dict) or isinstance(table[name], dict)):
            raise ValueError(f"{name} is given both alone and in the grid")
        layers.append((name, _choices(name, values)))
    axes = dict(inherited)
    for name, choices in layers:
        bases = _distinct(base if isinstance(base, dict) else None for base in axes.get(name, [None]))
        check_size(len(bases) * len(choices))
        axes[name] = _distinct(merged(base, choice) for base in bases for choice in choices)
    return axes


def _choices(name: str, values: Any) -> list[Any]:
    """A grid's list. A table of lists, as in `grid.algo_kwargs.n_steps = [8, 16]`, gives a list of tables."""
    if isinstance(values, list) and values:
        return values
    if not (isinstance(values, dict) and values):
        raise ValueError(f"{name} is {values!r} in a grid; it should be a list of the values to try")
    axes = {key: _choices(f"{name}.{key}", inner) for key, inner in values.items()}
    check_size(math.prod(map(len, axes.values())))
    return [dict(zip(axes, chosen, strict=True)) for chosen in itertools.product(*axes.values())]


def _distinct(values: Iterable[Any]) -> list[Any]:
    return list({repr(value): value for value in values}.values())


def _table(table: Any, keys: set[str]) -> Given:
    if not isinstance(table, dict):
        raise ValueError(f"found {table!r} where a table of settings should be")
    checked = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in kinds(Execution) and name not in keys:
            raise ValueError(f"{key} holds for the whole sweep; move it above the first table")
        if name not in keys:
            raise unknown("key", key, sorted(keys))
        if name in checked:
            raise ValueError(f"{name} is given twice")
        checked[name] = value
    return checked


def _value(name: str, value: Any, folder: Path) -> Any:
    """Model paths start from the sweep file's own folder. TOML has no None, so in a table "none" is."""
    if name == "env" and isinstance(value, list):
        return [_value(name, each, folder) for each in value]
    if name == "env" and isinstance(value, str) and is_model_path(value):
        return str(folder / Path(value).expanduser())
    return _with_none(value) if isinstance(value, dict) else value


def _with_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_none(item) for key, item in value.items()}
    return None if isinstance(value, str) and value.lower() == "none" else value
