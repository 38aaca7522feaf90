"""What defines a run, and where its files lie."""

import hashlib
import json
import platform
import re
from dataclasses import MISSING, asdict, dataclass, fields
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from agents.experiments.storage import read_json, write_bytes, write_json
from agents.experiments.values import convert, kinds

CONFIG, MODEL, PROGRESS, SUMMARY = "config.json", "model.pomdp", "progress.csv", "summary.json"
CHECKPOINT, ERROR = "checkpoint.npz", "error.txt"
_PACKAGES = ("pomdp-gym", "gymnasium", "numba", "numpy", "sb3-contrib", "stable-baselines3", "torch")


@dataclass(frozen=True)
class RunConfig:
    """Every setting of one run, as plain values, so that reading one needs none of today's defaults."""

    env: str
    env_kwargs: dict[str, Any]
    model_file: dict[str, str] | None
    """The `name` and `sha256` of the .pomdp file, if the env is one. Its path is no part of a run."""
    algo: str
    preset: str
    protocol: dict[str, Any]
    settings: dict[str, Any]
    window: dict[str, Any] | None
    seed: int

    @property
    def env_name(self) -> str:
        """A short name that is safe as a folder's."""
        if self.model_file:
            name = Path(self.model_file["name"]).stem
        else:
            name = re.sub(r"^POMDP/(.*)-v0$", r"\1", self.env.rpartition(":")[2])
        return re.sub(r"[^\w.-]|^[.-]", "_", name)

    @property
    def settings_hash(self) -> str:
        return hashlib.sha256(_canonical(vars(self) | {"seed": None}).encode()).hexdigest()[:10]

    @property
    def folder(self) -> Path:
        """The run's folder, relative to the output folder."""
        return Path(self.env_name, self.algo, self.settings_hash, str(self.seed))

    def all_settings(self) -> dict[str, Any]:
        env_kwargs = {f"env.{name}": value for name, value in self.env_kwargs.items()}
        return {**env_kwargs, "preset": self.preset, **self.protocol, **self.settings, **(self.window or {})}

    def make_kwargs(self, model_path: Path | None) -> dict[str, Any]:
        """The arguments for `gym.make`, given where the .pomdp file lies."""
        if not self.model_file or model_path is None:
            return dict(self.env_kwargs)
        if digest(model_path.read_bytes()) != self.model_file["sha256"]:
            raise ValueError(f"{model_path} has changed since this run was planned")
        return {**self.env_kwargs, "path": str(model_path)}

    def create(self, folder: Path, model_path: Path | None) -> None:
        """Make the run's folder, unless it exists. Commands that race here write the same files."""
        if self.is_in(folder):
            return
        folder.mkdir(parents=True, exist_ok=True)
        if model_path is not None:
            write_bytes(folder / MODEL, model_path.read_bytes())
        write_json(folder / CONFIG, {**asdict(self), "versions": versions()})

    def is_in(self, folder: Path) -> bool:
        """Whether the folder holds this run. It is an error if it holds another."""
        if not (folder / CONFIG).exists():
            return False
        if _canonical(vars(RunConfig.read(folder))) != _canonical(vars(self)):
            raise ValueError(f"{folder} holds a run with other settings; move it, or choose another --out")
        return True

    @classmethod
    def read(cls, folder: Path) -> "RunConfig":
        if not (folder / CONFIG).is_file():
            raise ValueError(f"{folder} has no {CONFIG}; a run's folder is OUT/env/algo/settings-hash/seed")
        stored = read_json(folder / CONFIG)
        if missing := [field.name for field in fields(cls) if field.name not in stored]:
            raise ValueError(f"{folder / CONFIG} is damaged: it lacks {', '.join(missing)}")
        return cls(**{field.name: stored[field.name] for field in fields(cls)})


def restore(kind: Any, stored: dict[str, Any]) -> Any:
    """Rebuild a dataclass of settings from a run's config.

    A setting that is newer than the run takes its field's `formerly` metadata, the value that gives the
    behavior from before it existed. It never takes the default, which may change.
    """
    known = kinds(kind)
    if strangers := stored.keys() - known:
        raise ValueError(f"the run has settings that this version lacks: {', '.join(sorted(strangers))}")
    values = {f.name: stored.get(f.name, f.metadata.get("formerly", MISSING)) for f in fields(kind)}
    if missing := [name for name, value in values.items() if value is MISSING]:
        raise ValueError(f"the run's {CONFIG} does not give these settings: {', '.join(missing)}")
    return kind(**{name: convert(name, value, known[name]) for name, value in values.items()})


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}


def _canonical(values: dict[str, Any]) -> str:
    return json.dumps(values, sort_keys=True)
