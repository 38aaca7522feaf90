"""The tables of a profile."""

import pandas as pd

from agents.experiments.profile.standings import CLEAR_GAP, FEWEST_SEEDS, HELD, Curve, curves
from agents.experiments.report.markup import TextTable


def tables(scores: pd.DataFrame) -> list[TextTable]:
    found = [_levels(scores), _long_levels(scores), _rankings(scores)]
    return [table for table in found if table]


def _levels(scores: pd.DataFrame) -> TextTable:
    by_task = curves(scores)
    rows = [
        [str(cell), *(_held(each[str(cell)]) for each in by_task.values()), *_costs(own)]
        for cell, own in scores.groupby("cell", sort=False)
    ]
    tops = ", ".join(f"{task} {own['level'].max()}" for task, own in scores.groupby("task", sort=False))
    n = scores.seed.nunique()
    seeds = f": the median of {n} seeds, and their range where they differ" if n > 1 else ", for one seed"
    note = (
        f"The highest level up to which the score stays at {HELD} or more{seeds}. "
        "↑: beyond the levels of training. †: the next level's score was still "
        f"rising. The top levels are {tops}. The last three columns are means over the tasks: the parameters "
        "with the head's, the numbers in a state, and the steps of training for each CPU second."
    )
    if any(curve.diverged for own in by_task.values() for curve in own.values()):
        note += " NaN: the cell's outputs were not finite at some level, which then counts as not held."
    return TextTable(["Cell", *by_task, "Parameters", "State size", "Steps/s"], rows, 1, note)


def _long_levels(scores: pd.DataFrame) -> TextTable | None:
    if not (by_task := curves(scores, "long_score")):
        return None
    rows = [[cell, *(_held(each[cell]) for each in by_task.values())] for cell in scores.cell.unique()]
    note = "The same, in longer episodes, on the steps beyond the length of training."
    return TextTable(["Cell", *(f"{task}, longer" for task in by_task)], rows, 1, note)


def _rankings(scores: pd.DataFrame) -> TextTable | None:
    if scores.cell.nunique() == 1:
        return None
    rows = [
        [task, cell, ", ".join(below)]
        for task, own in curves(scores).items()
        for cell, curve in own.items()
        if (below := [name for name, other in own.items() if curve.is_clearly_above(other)])
    ]
    note = (
        f"A ranking is clear if, with at least {FEWEST_SEEDS} seeds, there is a level that every seed of "
        "one cell holds, that no seed of the other holds, and at which their nearest scores lie at least "
        f"{CLEAR_GAP} apart."
    )
    return TextTable(["Task", "Cell", "Is clearly above"], rows or [["all", "none", ""]], 3, note)


def _held(curve: Curve) -> str:
    names, n, by_seed = ["0", *map(str, curve.levels)], curve.n_held, curve.n_held_by_seed
    marks = "↑" * bool(n and not curve.trained[n - 1]) + "†" * bool(curve.rising[n : n + 1].any())
    spread = f" ({names[by_seed.min()]}–{names[by_seed.max()]})" if by_seed.min() < by_seed.max() else ""
    return names[n] + marks + spread + (", NaN" if curve.diverged else "")


def _costs(rows: pd.DataFrame) -> list[str]:
    trials = rows.drop_duplicates(["task", "seed"])
    speed = 1 / (1 / trials.steps_per_second).mean()
    return [
        f"{value:,.0f}" for value in (trials.parameters.mean(), trials.state_size.mean(), round(speed, -3))
    ]
