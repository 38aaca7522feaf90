"""What `train` shows: progress while it runs, and results at the end."""

import shlex
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any, Self

from rich import progress
from rich.console import Console

from agents.experiments.runs.config import SUMMARY, RunConfig
from agents.experiments.runs.run import Outcome
from agents.experiments.storage import read_json


class SweepProgress:
    """A bar for each active run, under one for the sweep. A log file gets a line for each run that ends."""

    def __init__(self, configs: list[RunConfig]) -> None:
        self._configs = configs
        self._display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True),
            auto_refresh=False,
        )
        total = sum(config.protocol["steps"] for config in configs)
        self._overall = self._display.add_task("Training", total=total)
        self._bars: dict[int, progress.TaskID] = {}
        self._settled: set[int] = set()
        self._busy: set[int] = set()
        self._settled_steps = 0

    def __enter__(self) -> Self:
        self._display.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._display.stop()

    def settle(self, index: int, outcome: Outcome) -> None:
        config = self._configs[index]
        if outcome.status in ("finished", "failed"):
            self._settled.add(index)
            self._settled_steps += config.protocol["steps"]
            if len(self._configs) > 1:
                self._display.console.print(f"{outcome.status}: {_title(config)}")
        elif outcome.status == "busy" and index not in self._busy:
            self._busy.add(index)
            self._display.console.print(f"with another command: {_title(config)}")

    def show(self, active: dict[int, int]) -> None:
        """Update the bars from the step count of each active run."""
        active = {index: steps for index, steps in active.items() if index not in self._settled}
        for index in self._bars.keys() - active.keys():
            self._display.remove_task(self._bars.pop(index))
        if len(self._configs) == 1:
            description = _title(self._configs[0])
        else:
            description = f"{len(self._settled)} of {len(self._configs)} runs"
            for index, steps in active.items():
                config = self._configs[index]
                if index not in self._bars:
                    self._bars[index] = self._display.add_task(_title(config), total=config.protocol["steps"])
                self._display.update(self._bars[index], completed=steps)
        completed = self._settled_steps + sum(active.values())
        self._display.update(self._overall, description=description, completed=completed, refresh=True)


def print_results(folders: list[Path], out: Path) -> None:
    """One line for each group of finished seeds, then what to type next."""
    groups = defaultdict(list)
    for folder in sorted(folders):
        groups[folder.parent].append(read_json(folder / SUMMARY))
    for group, summaries in groups.items():
        print(_describe(summaries))
        print(f"  {group / str(summaries[0]['seed']) if len(summaries) == 1 else group}")
    if folders:
        print(f"Curves: tensorboard --logdir {shlex.quote(str(out))}")
        print(f"Report: pomdp-gym report {shlex.quote(str(out))}")


def _describe(summaries: list[dict[str, Any]]) -> str:
    first, returns = summaries[0], [summary["return_mean"] for summary in summaries]
    seconds = statistics.mean(summary["seconds"] for summary in summaries)
    cost = f"{first['steps']:,} steps in {seconds:.1f} s"
    name = f"{first['env']} {first['algo']}"
    if len(summaries) == 1:
        result = f"return {returns[0]:.3f} ± {first['return_stderr']:.3f} over {first['episodes']:,} episodes"
        return f"{name} seed {first['seed']}: {result}; {cost}"
    stderr = statistics.stdev(returns) / len(returns) ** 0.5
    result = f"return {statistics.mean(returns):.3f} ± {stderr:.3f} over {len(returns)} seeds"
    return f"{name}: {result}, from {min(returns):.3f} to {max(returns):.3f}; {cost} a run"


def _title(config: RunConfig) -> str:
    return f"{config.env_name} {config.algo} seed {config.seed}"
