"""The entry point: every cell on every task with every seed."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, Protocol

import pandas as pd
import torch
from joblib import Parallel, delayed
from tqdm import tqdm

from agents.analysis.benchmark.defaults import LEARNING_RATES, N_SEEDS, PARAMETERS, UPDATES
from agents.analysis.benchmark.exams import EXAMS
from agents.analysis.benchmark.predictor import WIDTHS, Cell, Predictor, matched_width
from agents.analysis.benchmark.trial import Rows, Trial
from agents.core.settings import unknown
from agents.memory import CELLS, Memory, check_memory
from agents.recurrent.cells import find_class
from pomdp_gym._checks import whole_number

MAX_SEEDS, MAX_UPDATES, MAX_PARAMETERS, MAX_JOBS = 1000, 10_000_000, 5_000_000, 1024
MATCHED_WITHIN = 0.15


class Store(Protocol):
    """Keeps finished trials, so that a benchmark can continue after a stop."""

    def get(self, trial: Trial) -> Rows | None: ...

    def put(self, trial: Trial, rows: Rows) -> None: ...


def bench(
    cell: Any = None,
    tasks: str | Sequence[str] | None = None,
    *,
    n_seeds: int = N_SEEDS,
    seed: int = 0,
    updates: int = UPDATES,
    parameters: int = PARAMETERS,
    hidden_size: int | None = None,
    learning_rates: Sequence[float] = LEARNING_RATES,
    jobs: int = 1,
    progress: bool = True,
    store: Store | None = None,
) -> pd.DataFrame:
    """Train each cell to predict each task's answer, and return a row for each cell, task, level and seed.

    A `score` runs from 0, the best predictor without memory, to 1, the exact one.

    `cell` is a built-in name, a `module:Class` or a subclass of `Memory`, or a list of these and of pairs
    such as `("lru", {"n_layers": 2})`. By default, all the built-in cells take all the tasks.
    Each cell gets the width at which it has about `parameters` with its head, unless `hidden_size` is given.
    """
    first = whole_number("seed", seed, least=0, most=2**32)
    seeds = range(first, first + whole_number("n_seeds", n_seeds, most=MAX_SEEDS))
    updates = whole_number("updates", updates, most=MAX_UPDATES)
    whole_number("parameters", parameters, most=MAX_PARAMETERS)
    jobs = whole_number("jobs", jobs, most=MAX_JOBS)
    if hidden_size is not None:
        hidden_size = whole_number("hidden_size", hidden_size, most=WIDTHS[-1])
    rates, names = _rates(learning_rates), _tasks(list(EXAMS) if tasks is None else tasks)
    cells = _cells(list(CELLS) if cell is None else cell)
    widths = [(each, task, _width(each, task, parameters, hidden_size)) for each in cells for task in names]
    trials = [
        Trial(each, task, seed, width, updates, rates) for each, task, width in widths for seed in seeds
    ]
    results = [store.get(trial) if store else None for trial in trials]
    pending = {index: trial for index, trial in enumerate(trials) if results[index] is None}
    done = len(trials) - len(pending)
    with tqdm(total=len(trials), initial=done, unit="trial", smoothing=0, disable=not progress) as bar:
        for index, rows in _finished(pending, jobs):
            results[index] = rows
            if store:
                store.put(trials[index], rows)
            bar.update()
    table = [
        {"cell": trial.cell.label, "task": trial.task, "level": row["level"], "seed": trial.seed} | row
        for trial, rows in zip(trials, results, strict=True)
        for row in rows or ()
    ]
    _warn_of_nan(scores := pd.DataFrame(table))
    return scores


def _warn_of_nan(scores: pd.DataFrame) -> None:
    has_long_score = scores.task.map(lambda task: EXAMS[task].has_long_score)
    diverged = scores[scores.score.isna() | (has_long_score & scores.long_score.isna())]
    for (label, task), rows in diverged.groupby(["cell", "task"], sort=False):
        seeds = ", ".join(map(str, rows.seed.unique()))
        warnings.warn(f"{label} gave NaN or infinite outputs on {task}, with seed {seeds}", stacklevel=3)


def _finished(trials: dict[int, Trial], jobs: int) -> Iterator[tuple[int, Rows]]:
    parallel = Parallel(max(1, min(jobs, len(trials))), return_as="generator_unordered", batch_size=1)
    return parallel(delayed(_run)(index, trial) for index, trial in trials.items())


def _run(index: int, trial: Trial) -> tuple[int, Rows]:
    return index, trial.run()


def _cells(given: Any) -> list[Cell]:
    if isinstance(given, Mapping):
        given = list(given.items())
    cells = []
    for each in given if isinstance(given, list | tuple) and not _is_pair(given) else [given]:
        name, options = each if _is_pair(each) else (each, {})
        kind = find_class(name, Memory, CELLS, "cell")
        words = [name if isinstance(name, str) else kind.__name__, *(f"{k}={v}" for k, v in options.items())]
        cells.append(Cell(" ".join(words), kind, dict(options)))
    _check_distinct("cell", [each.label for each in cells])
    return cells


def _is_pair(given: Any) -> bool:
    return isinstance(given, list | tuple) and len(given) == 2 and isinstance(given[1], Mapping)


def _tasks(given: str | Sequence[str]) -> list[str]:
    spellings = {name.lower(): name for name in EXAMS}
    listed = [given] if isinstance(given, str) else list(given)
    for name in listed:
        if str(name).lower() not in spellings:
            raise unknown("task", str(name), EXAMS)
    _check_distinct("tasks", names := [spellings[name.lower()] for name in listed])
    return names


def _rates(given: Any) -> tuple[float, ...]:
    rates = list(given) if pd.api.types.is_list_like(given) else [given]
    if not all(isinstance(rate, Real) and 0 < float(rate) < math.inf for rate in rates):
        raise ValueError(f"learning_rates is {given!r}; each should be a number above 0")
    _check_distinct("learning_rates", rates)
    return tuple(sorted(map(float, rates)))


def _check_distinct(name: str, values: list[Any]) -> None:
    if not values:
        raise ValueError(f"{name} is empty; give at least one")
    if twice := [value for value in values if values.count(value) > 1]:
        raise ValueError(f"{name} has {twice[0]} twice")


def _width(cell: Cell, task: str, parameters: int, hidden_size: int | None) -> int:
    """The cell's width on this task, once it has passed the checker there."""
    exam = EXAMS[task]
    with torch.random.fork_rng(devices=[]):
        width = hidden_size or matched_width(cell, exam, parameters)
        check_memory(cell.kind, exam.input_size, width, lengths=sorted(exam.lengths), **cell.options)
        found = Predictor(cell, width, exam).n_parameters
    if hidden_size is None and abs(found / parameters - 1) > MATCHED_WITHIN:
        warnings.warn(
            f"no width gives {cell.label} about {parameters:,} parameters on {task}; it has {found:,}",
            stacklevel=1,
        )
    return width
