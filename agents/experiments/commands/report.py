"""The `report` command: a folder of runs in, tables and figures out."""

import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

MIN_INCHES, MAX_INCHES = 1.5, 50


def report(
    folder: Path,
    /,
    out: Path | None = None,
    solved: float = 0.95,
    planner_iterations: int = 25,
    env: tuple[str, ...] = (),
    envs: tuple[str, ...] = (),
    methods: tuple[str, ...] = (),
    labels: tuple[str, ...] = (),
    metric: str = "return",
    baseline: str | None = None,
    size: tuple[float, float] | None = None,
) -> None:
    """Write the learning curves and the tables of final returns of all the runs under a folder.

    Args:
        folder: A folder of runs, at any depth. Or an earlier report, to redraw it from its CSV files.
        out: Where to write. None: FOLDER/report, or the earlier report's own folder.
        solved: The score that counts as solved, from 0 (the best blind policy) to 1 (the planner's).
        planner_iterations: The planner's effort on each env. Raise it if agents beat its line.
        env: The runs' `module:id` envs whose modules may be imported, though no installed package has them.
        envs: The envs to show, in this order: labels as in the table, or patterns such as 'Hallway*'.
        methods: The methods to show, likewise.
        labels: New names for envs and methods, as OLD=NEW words, such as 'replay-a2c=Ours'.
        metric: What to show: return, undiscounted_return, or any column of the runs' progress.csv.
        baseline: The method to compare the others with.
        size: The figures' width and height, in inches.
    """
    from agents.experiments.report import figure, results, selection, table
    from agents.experiments.report.collect import collect
    from agents.experiments.report.folders import has_runs
    from agents.experiments.report.style import assign_styles
    from agents.planning.limits import MAX_ITERATIONS, count
    from pomdp_gym.registration import resolve

    if not math.isfinite(solved):
        raise ValueError(f"solved is {solved}; it should be a score, such as 0.95")
    count("planner_iterations", planner_iterations, MAX_ITERATIONS)
    if size is not None and not all(MIN_INCHES <= inches <= MAX_INCHES for inches in size):
        raise ValueError(f"size is {size}; a side should be {MIN_INCHES} to {MAX_INCHES} inches")
    if not (folder := folder.expanduser()).is_dir():
        raise ValueError(f"there is no folder {folder}")
    for name in env:
        resolve(name)  # imports its module
    column = results.metric_column(metric)
    redrawing = (folder / results.RUNS).exists() and not has_runs(folder)
    out = out.expanduser() if out else folder if redrawing else folder / "report"
    if redrawing:
        runs, curves = results.read(folder, column)
    else:
        runs, curves = collect(folder, planner_iterations, column)
        runs["style"] = _earlier_styles(runs, [out, folder / "report"])
    runs["style"] = runs.method.map(assign_styles(runs))
    chosen = selection.select(runs, curves, envs, methods, labels, column, solved, baseline)

    out.mkdir(parents=True, exist_ok=True)
    names = [results.RUNS, results.CURVES]
    if redrawing and any((out / name).exists() and (out / name).samefile(folder / name) for name in names):
        names = []
    else:
        results.write(out, runs, curves)
    text, tables = table.write(out, chosen)
    print(text)
    print(f"Wrote {', '.join([*tables, *figure.write(out, chosen, size), *names])} in {out}", file=sys.stderr)


def _earlier_styles(runs: "pd.DataFrame", reports: list[Path]) -> "pd.Series":
    """Each run's style in the latest report. It goes by folder, since a new method can change labels."""
    from agents.experiments.report.csv_files import read_csv
    from agents.experiments.report.results import RUNS

    for path in (report / RUNS for report in reports):
        with suppress(OSError, ValueError):
            earlier = read_csv(path, {"folder": str, "style": int}, ["folder", "style"])
            return runs.folder.map(earlier.groupby("folder")["style"].min())
    return runs["style"]
