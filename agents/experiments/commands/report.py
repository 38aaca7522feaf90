"""The `report` command: a folder of runs in, tables and figures out."""

import sys
import warnings
from pathlib import Path

from agents.core.settings import checked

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
    allow_import: tuple[str, ...] = (),
    overwrite: bool = False,
) -> None:
    """Write the learning curves and the tables of final returns of all the runs under a folder.

    Args:
        folder: A folder of runs, at any depth. Or an earlier report, to redraw it from its CSV files.
        out: Where to write. None: FOLDER/report, or the earlier report's own folder.
        solved: The score that counts as solved, from 0 (the blind baseline) to 1 (the planner's).
        planner_iterations: The planner's effort on each env. Raise it if agents beat its line. 0: none.
        env: The runs' `module:id` envs, whose modules are then allowed as by --allow-import.
        envs: The envs to show, in this order: labels as in the table, or patterns such as 'Hallway*'.
        methods: The methods to show, likewise.
        labels: New names for envs and methods, as OLD=NEW words, such as 'replay-a2c=Ours'.
        metric: What to show: return, undiscounted_return, or any column of the runs' progress.csv.
        baseline: The method to compare the others with.
        size: The figures' width and height, in inches.
        allow_import: Modules that the runs' envs may import, though no installed package has them.
        overwrite: Replace files that this command did not write, or that were edited since.
    """
    from agents.experiments.recipe import EnvRecipe
    from agents.experiments.report import figure, outputs, results, selection, table
    from agents.experiments.report.collect import collect
    from agents.experiments.report.folders import has_runs
    from agents.experiments.report.style import assign_styles, earlier_styles
    from agents.planning.limits import MAX_ITERATIONS

    checked("solved", solved, float)
    checked("planner_iterations", planner_iterations, int, least=0, most=MAX_ITERATIONS)
    if size is not None and not all(MIN_INCHES <= inches <= MAX_INCHES for inches in size):
        raise ValueError(f"size is {size}; a side should be {MIN_INCHES} to {MAX_INCHES} inches")
    if not (folder := folder.expanduser()).is_dir():
        raise ValueError(f"there is no folder {folder}")
    for name in env:
        EnvRecipe.named(name, {}, {})  # refuses a wrong name
    column = results.metric_column(metric)
    redrawing = (folder / results.RUNS).exists() and not has_runs(folder)
    out = out.expanduser() if out else folder if redrawing else folder / "report"
    data = [results.RUNS, results.CURVES]
    if redrawing and any((out / name).exists() and (out / name).samefile(folder / name) for name in data):
        data = []
    if not overwrite:
        outputs.check_free(out, [*table.files(baseline is not None), *figure.FILES, *data])
    if redrawing:
        runs, curves = results.read(folder, column)
    else:
        runs, curves = collect(folder, planner_iterations, column, [*env, *allow_import])
        runs["style"] = earlier_styles(runs, [out, folder / "report"])
    runs["style"] = runs.method.map(assign_styles(runs))
    chosen = selection.select(runs, curves, envs, methods, labels, column, solved, baseline)

    with outputs.writing(out, overwrite=overwrite) as new:
        if data:
            results.write(new, runs, curves)
        text, names = table.write(new, chosen)
        names += [*figure.write(new, chosen, size), *data]
    print(text)
    print(f"Wrote {', '.join(names)} in {out}", file=sys.stderr)
    if stale := [
        name for name in table.files(True) + figure.FILES if name not in names and (out / name).exists()
    ]:
        warnings.warn(f"these files in {out} are no part of this report: {', '.join(stale)}", stacklevel=1)
