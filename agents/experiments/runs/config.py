"""What defines a run, and where its files lie."""

import hashlib
import json
import platform
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import MISSING, asdict, dataclass, field, fields, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import gymnasium as gym

from agents.core.settings import checked, kinds
from agents.experiments.algorithms.base import Algorithm
from agents.experiments.algorithms.table import entry_for, find_algorithm
from agents.experiments.imports import check_allowed, is_named
from agents.experiments.options import Protocol, WindowSettings
from agents.experiments.recipe import EnvRecipe
from agents.experiments.runs.upgrade import upgraded_config
from agents.experiments.sources import source_digest
from agents.experiments.storage import read_json, write_bytes, write_json
from agents.experiments.values import build
from pomdp_gym.formats import is_model_path

CONFIG, MODEL, PROGRESS, SUMMARY = "config.json", "model.pomdp", "progress.csv", "summary.json"
CHECKPOINT, ERROR = "checkpoint.npz", "error.txt"
_PACKAGES = ("pomdp-gym", "gymnasium", "numba", "numpy", "sb3-contrib", "stable-baselines3", "torch")


@dataclass(frozen=True)
class RunConfig:
    """Every setting of one run, as plain values, so that rebuilding it needs none of today's defaults.

    The fields with a default count toward the hash only when they are set.
    """

    env: str
    env_kwargs: dict[str, Any]
    model_file: dict[str, str] | None
    """The `name` and `sha256` of the model's file, if the env is one. Its path is no part of a run."""
    algo: str
    preset: str
    protocol: dict[str, Any]
    settings: dict[str, Any]
    window: dict[str, Any] | None
    seed: int
    wrappers: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each wrapper's `module:Class` and keywords, the innermost first."""
    digests: dict[str, str] = field(default_factory=dict)
    """Of the user's model or env, under "env", and of the source of each `module:name`."""
    built_in_model: str | None = None
    """The digest of a built-in domain's model. The hash leaves it out, so that all releases' runs compare."""
    recorded: bool = False
    """Whether the user's own loop trained the agent, and `RunRecorder` wrote the folder."""

    @classmethod
    def on(cls, env: EnvRecipe, **others: Any) -> "RunConfig":
        """A config on this env, with the digests of today's files. `others` are the agent's fields."""
        kwargs, path = dict(env.kwargs), env.path
        file = None if path is None else {"name": path.name, "sha256": digest(path.read_bytes())}
        if file:
            del kwargs["path"]
        digests, built_in = env.digests()
        return cls(
            env.name, kwargs, file, wrappers=env.wrappers, digests=digests, built_in_model=built_in, **others
        )

    def with_sources(self, names: Collection[str]) -> "RunConfig":
        found = {name: source_digest(name) for name in names}
        return replace(self, digests=self.digests | {name: each for name, each in found.items() if each})

    @property
    def env_name(self) -> str:
        """A short name that is safe as a folder's."""
        if self.model_file:
            return _safe(Path(self.model_file["name"]).stem)
        return _safe(re.sub(r"^POMDP/(.*)-v0$", r"\1", self.env.rpartition(":")[2]))

    @property
    def env_identity(self) -> str:
        """Equal for the runs whose returns can be compared."""
        own = {name: each for name, each in self.digests.items() if name == "env" or name in self.wrappers}
        facts = [self.env, self.model_file, self.env_kwargs, list(self.wrappers.items()), own]
        return digest(_canonical([*facts, self.protocol.get("horizon")]).encode())

    @cached_property
    def settings_hash(self) -> str:
        """Equal for the runs that differ in nothing that can change a number, but the seed."""
        settings = {
            name: list(value.items()) if name == "auxiliaries" else value  # their order counts
            for name, value in self.settings.items()
            if name not in self.unread_settings
        }
        protocol = self.protocol | ({"device": Protocol.device} if "device" in self.unread_settings else {})
        facts = {name: getattr(self, name) for name in _required()}
        facts |= {"seed": None, "settings": settings, "protocol": protocol}
        others = {"wrappers": list(self.wrappers.items()), "digests": self.digests, "recorded": self.recorded}
        return digest(_canonical(facts | {k: v for k, v in others.items() if v}).encode())[:10]

    @property
    def folder(self) -> Path:
        """Where a new run with these settings goes, relative to the output folder."""
        return Path(self.env_name, _safe(self.algo), self.settings_hash, str(self.seed))

    def all_settings(self) -> dict[str, Any]:
        """What tells runs apart, in one flat dict. A dict's keys follow its name and a dot."""
        nested = {"env": self.env_kwargs, "wrappers": self.wrappers, "preset": self.preset}
        nested |= {**self.protocol, **self.settings, **(self.window or {})}
        if sources := {k: v for k, v in self.digests.items() if k != "env" and k not in self.wrappers}:
            nested["source"] = digest(_canonical(sources).encode())[:6]
        return dict(_flattened(nested))

    @cached_property
    def unread_settings(self) -> set[str]:
        """The names of the settings that cannot change this run's numbers."""
        if self._entry is None:
            return set()
        return {*self.defaults, "device"} - self._entry.reads(self.algo, self.defaults | self.settings)

    @property
    def defaults(self) -> dict[str, Any]:
        """Today's, of this algorithm and preset."""
        return _defaults(self._entry, self.algo, self.preset) if self._entry else {}

    def model_path(self, folder: Path) -> Path | None:
        """The run's own copy of its model's file. The suffix says how to read it."""
        if not self.model_file:
            return None
        own = folder / f"model{Path(self.model_file['name']).suffix.lower()}"
        return own if is_model_path(own) and not (folder / MODEL).exists() else folder / MODEL

    def make_kwargs(self, model_path: Path | None) -> dict[str, Any]:
        """The arguments for `gym.make`, given where the model's file lies."""
        if not self.model_file or model_path is None:
            return dict(self.env_kwargs)
        if digest(model_path.read_bytes()) != self.model_file["sha256"]:
            raise ValueError(f"{model_path} has changed since this run was planned")
        return {**self.env_kwargs, "path": str(model_path)}

    def recipe(self, model_path: Path | None) -> EnvRecipe:
        return EnvRecipe(self.env, self.make_kwargs(model_path), self.wrappers)

    def imports(self) -> list[str]:
        """Each `module:name` that the algorithm's settings bring in."""
        return self._entry.imports(self.algo, self.settings) if self._entry else []

    def check_env_imports(self, allow_import: Collection[str] = ()) -> None:
        """Refuse to make a stored config's env, unless the user trusts all the code that it names."""
        for name in (self.env, *self.wrappers):
            check_allowed(name, allow_import)
        source, module = EnvRecipe(self.env).source, self.env.rpartition(":")[0]
        is_env_class = isinstance(source, type) and issubclass(source, gym.Env)
        if callable(source) and not is_env_class and not is_named(module, allow_import):
            raise ValueError(  # an installed package has functions that do anything at all
                f"this run's env comes from the function {self.env}; "
                f"if you trust it, give --allow-import {module}"
            )

    def check_imports(self, allow_import: Collection[str] = ()) -> None:
        """The same for the env and the agent."""
        for name in self.imports():
            check_allowed(name, allow_import)
        self.check_env_imports(allow_import)

    def changed_sources(self, model_path: Path | None) -> list[str]:
        """What is no longer as it was when the run was planned."""
        stored = self.digests | ({"env": self.built_in_model} if self.built_in_model else {})
        now: dict[str, str | None] = {name: source_digest(name) for name in stored if name != "env"}
        if "env" in stored:
            digests, built_in = self.recipe(model_path).digests()
            now["env"] = built_in or digests.get("env")
        return [self.env if name == "env" else name for name in stored if now[name] != stored[name]]

    def build(self, model_path: Path | None) -> Algorithm:
        """The run's untrained agent. Settings that cannot work together fail here."""
        if self.recorded:
            raise ValueError("this run was recorded from a training loop of its own, and holds no agent")
        entry, protocol = find_algorithm(self.algo), restore(Protocol, self.protocol)
        current = {name: value for name, value in self.settings.items() if name not in entry.retired_settings}
        settings = restore(entry.settings_class, current)
        window = asdict(restore(WindowSettings, self.window)) if self.window else {}
        env = self.recipe(model_path)
        return entry(self.algo, env, settings, self.seed, protocol.steps, protocol.device, window)

    def create(self, folder: Path, model_path: Path | None) -> None:
        """Make the run's folder, unless it exists. Commands that race here write the same files."""
        if self.is_in(folder):
            return
        folder.mkdir(parents=True, exist_ok=True)
        if model_path is not None and (copy := self.model_path(folder)):
            write_bytes(copy, model_path.read_bytes())
        write_json(folder / CONFIG, {**asdict(self), "versions": versions()})

    def is_in(self, folder: Path) -> bool:
        """Whether the folder holds this run. It is an error if it holds another."""
        if not (folder / CONFIG).exists():
            return False
        stored = RunConfig.read(folder)
        same = (stored.settings_hash, stored.seed) == (self.settings_hash, self.seed)
        if not (same and set(stored.imports()) <= set(self.imports())):
            raise ValueError(f"{folder} holds a run with other settings; move it, or choose another --out")
        return True

    @classmethod
    def read(cls, folder: Path) -> "RunConfig":
        if not (folder / CONFIG).is_file():
            raise ValueError(f"{folder} has no {CONFIG}; a run's folder is OUT/env/algo/settings-hash/seed")
        stored = read_json(folder / CONFIG)
        if missing := [name for name in _required() if name not in stored]:
            raise ValueError(f"{folder / CONFIG} is damaged: it lacks {', '.join(missing)}")
        try:
            values = {
                f.name: checked(f.name, stored[f.name], f.type) for f in fields(cls) if f.name in stored
            }
        except ValueError as error:
            raise ValueError(f"{folder / CONFIG} is damaged: its {error}") from None
        return cls(**upgraded_config(values))

    @property
    def _entry(self) -> type[Algorithm] | None:
        return None if self.recorded else entry_for(self.algo)


def restore(kind: Any, stored: dict[str, Any]) -> Any:
    """Rebuild a dataclass of settings from a run's config. None takes its default, which may have changed."""
    known = kinds(kind)
    if strangers := stored.keys() - known:
        raise ValueError(f"the run has settings that this version lacks: {', '.join(sorted(strangers))}")
    if missing := [name for name in known if name not in stored]:
        raise ValueError(f"the run's {CONFIG} does not give these settings: {', '.join(missing)}")
    return build(kind, stored)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}


@cache
def _defaults(entry: type[Algorithm], algo: str, preset: str) -> dict[str, Any]:
    return asdict(entry.make_settings(algo, preset, {}))


def _required() -> list[str]:
    return [f.name for f in fields(RunConfig) if f.default is MISSING and f.default_factory is MISSING]


def _flattened(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in nested.items():
        if not isinstance(value, dict):
            yield f"{prefix}{name}", value
        elif value:
            yield from _flattened(value, f"{prefix}{name}.")
        elif prefix:  # a wrapper or a loss without options
            yield f"{prefix}{name}", True


def _safe(name: str) -> str:
    return re.sub(r"[^\w.-]|^[.-]", "_", name)


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
