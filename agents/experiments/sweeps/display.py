"""What `train` shows: progress while it runs, and results at the end."""

import math
import shlex
import statistics
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Self

from rich import progress
from rich.console import Console

from agents.experiments.report.labels import run_labels
from agents.experiments.runs.config import SUMMARY, RunConfig
from agents.experiments.storage import read_json
from agents.experiments.sweeps.folders import PlannedRun
from agents.experiments.sweeps.worker import RunState


def run_titles(runs: list[PlannedRun]) -> dict[Path, str]:
    """Each run's labels in a report, and its cell and its losses even where these runs share them."""
    titles = {}
    for run, label in zip(runs, run_labels([run.config for run in runs]), strict=True):
        config, title = run.config, " ".join(label)
        words = [f"+{loss.rpartition(':')[2]}" for loss in config.settings.get("auxiliaries", ())]
        if (cell := config.settings.get("cell")) != config.defaults.get("cell", cell):
            words.append(f"cell={cell}")
        titles[run.folder] = " ".join([title, *(word for word in words if word not in title.split())])
    return titles


class SweepProgress:
    """A bar for each active run, under one for the sweep. A log file gets a line for each run that ends."""

    def __init__(self, configs: list[RunConfig], titles: list[str]) -> None:
        self._configs = configs
        self._titles = [f"{title} seed {config.seed}" for title, config in zip(titles, configs, strict=True)]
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

    def settle(self, index: int, outcome: RunState) -> None:
        config = self._configs[index]
        if outcome.status in ("finished", "failed"):
            self._settled.add(index)
            self._settled_steps += config.protocol["steps"]
            if len(self._configs) > 1:
                self._display.console.print(f"{outcome.status}: {self._titles[index]}")
        elif outcome.status == "busy" and index not in self._busy:
            self._busy.add(index)
            self._display.console.print(f"with another command: {self._titles[index]}")

    def show(self, active: dict[int, int]) -> None:
        """Update the bars from the step count of each active run."""
        active = {index: steps for index, steps in active.items() if index not in self._settled}
        for index in self._bars.keys() - active.keys():
            self._display.remove_task(self._bars.pop(index))
        if len(self._configs) == 1:
            description = self._titles[0]
        else:
            description = f"{len(self._settled)} of {len(self._configs)} runs"
            for index, steps in active.items():
                config = self._configs[index]
                if index not in self._bars:
                    self._bars[index] = self._display.add_task(
                        self._titles[index], total=config.protocol["steps"]
                    )
                self._display.update(self._bars[index], completed=steps)
        completed = self._settled_steps + sum(active.values())
        self._display.update(self._overall, description=description, completed=completed, refresh=True)


def print_results(states: dict[Path, RunState], names: dict[Path, str], out: Path) -> None:
    """One line for each group of seeds that has a finished one, then what to type next."""
    groups, asked = defaultdict(list), Counter(folder.parent for folder in states)
    for folder in sorted(folder for folder, state in states.items() if state.status == "finished"):
        groups[folder.parent].append(folder)
    for group, folders in groups.items():
        summaries = [read_json(folder / SUMMARY) for folder in folders]
        print(_describe(names[folders[0]], summaries, asked[group]))
        print(f"  {folders[0] if len(folders) == 1 else group}")
    if groups:
        print(f"Curves: tensorboard --logdir {shlex.quote(str(out))}")
        print(f"Report: pomdp-gym report {shlex.quote(str(out))}")


def _describe(name: str, summaries: list[dict[str, Any]], asked: int) -> str:
    first, returns = summaries[0], [summary["return_mean"] for summary in summaries]
    seconds = statistics.mean(summary["seconds"] for summary in summaries)
    cost = f"{first['steps']:,} steps in {seconds:.1f} s"
    seeds = f"{len(returns)} seeds" if len(returns) == asked else f"{len(returns)} of {asked} seeds"
    if not all(map(math.isfinite, returns)):
        return f"{name}: a return is not finite; `report` leaves that run out"
    largest = max(map(abs, returns))
    shown = ("{:.3f}" if largest == 0 or 0.1 <= largest < 1e9 else "{:.3g}").format
    if len(summaries) == 1:
        mean, stderr = shown(returns[0]), shown(first["return_stderr"])
        result = f"return {mean} ± {stderr} over {first['episodes']:,} episodes"
        return f"{name} seed {first['seed']}{f' ({seeds})' * (asked > 1)}: {result}; {cost}"
    stderr = shown(statistics.stdev(returns) / len(returns) ** 0.5)
    result = f"return {shown(statistics.mean(returns))} ± {stderr} over {seeds}"
    return f"{name}: {result}, from {shown(min(returns))} to {shown(max(returns))}; {cost} a run"
