"""Finished trials, each in a file that is named after all that shaped its numbers."""

from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

from agents import memory
from agents.analysis import benchmark
from agents.analysis.benchmark.trial import Rows, Trial
from agents.experiments.imports import name_of
from agents.experiments.runs.config import digest
from agents.experiments.sources import source_digest
from agents.experiments.storage import read_json, write_json
from pomdp_gym import domains


class TrialFolder:
    """A trial runs again after a change to its settings, to its cell's code, or to ours."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, trial: Trial) -> Rows | None:
        path = self._path(trial)
        self.folder.mkdir(
            parents=True, exist_ok=True
        )  # so that a folder that cannot be made is found before work
        with suppress(OSError, ValueError, KeyError):  # whatever is wrong with it, the trial runs again
            return read_json(path)["rows"]
        return None

    def put(self, trial: Trial, rows: Rows) -> None:
        write_json(self._path(trial), {"cell": trial.cell.label, "task": trial.task, "rows": rows})

    def _path(self, trial: Trial) -> Path:
        key = repr([trial, source_digest(name_of(trial.cell.kind)), _own_digest(), torch.__version__])
        return self.folder / f"{digest(key.encode())}.json"


@cache
def _own_digest() -> str:
    sources = {benchmark: "*.py", memory: "*.py", domains: "memory*.py"}
    files = [file for package, names in sources.items() for file in Path(package.__path__[0]).glob(names)]
    return digest(b"".join(file.read_bytes() for file in sorted(files)))
