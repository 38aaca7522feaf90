"""Where runs lie under an output folder."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agents.experiments.report.folders import walk
from agents.experiments.runs.config import CONFIG, SUMMARY, RunConfig


@dataclass(frozen=True)
class PlannedRun:
    config: RunConfig
    model_path: Path | None
    folder: Path
    resumed: bool = False
    """Whether the settings came from the folder. A fault in them fails this run, not the command."""


class Placement:
    """Finds runs by their settings. A folder's name is the hash that the release which made it gave them."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._groups: dict[Path, dict[str, dict[Path, RunConfig]]] = {}

    def runs(self, config: RunConfig, model_path: Path | None, seeds: Iterable[int]) -> Iterator[PlannedRun]:
        groups = self._groups_of(config)
        if {stored.built_in_model for stored in groups.values()} - {None, config.built_in_model}:
            # The domain's own code was edited, so its model counts as the user's.
            config = replace(config, digests=config.digests | {"env": config.built_in_model or ""})
            groups = self._groups_of(config)
        parents = [*groups] or [self._out / config.folder.parent]
        for seed in seeds:
            folders = [parent / str(seed) for parent in parents]
            furthest = max(folders, key=lambda each: ((each / SUMMARY).exists(), (each / CONFIG).exists()))
            yield PlannedRun(replace(config, seed=seed), model_path, furthest)

    def _groups_of(self, config: RunConfig) -> dict[Path, RunConfig]:
        """Each folder of seeds that has these settings, with the config of one of its runs."""
        place = self._out / config.folder.parents[1]
        if place not in self._groups:
            self._groups[place] = defaultdict(dict)
            for group in sorted(place.glob("*")):
                for path in sorted(group.glob(f"*/{CONFIG}")):
                    with suppress(ValueError, OSError):  # a command that needs this run says what is wrong
                        stored = RunConfig.read(path.parent)
                        self._groups[place][stored.settings_hash][group] = stored
                        break
        return self._groups[place][config.settings_hash]


def stored_runs(out: Path, allow_import: Collection[str]) -> list[PlannedRun]:
    """The runs under a folder, at any depth, with their stored settings."""
    runs = []
    for folder, problem in walk(out):
        if problem or not (folder / CONFIG).exists():
            continue
        finished = (folder / SUMMARY).exists()
        config = RunConfig.read(folder)
        if config.recorded and not finished:
            warnings.warn(f"{folder} is left out: only its own training loop can repeat it", stacklevel=1)
            continue
        if not finished:
            config.check_imports(allow_import)
        runs.append(PlannedRun(config, config.model_path(folder), folder, resumed=True))
    if not runs:
        raise ValueError(f"{out} holds no run to resume")
    return sorted(runs, key=lambda run: run.config.seed)
