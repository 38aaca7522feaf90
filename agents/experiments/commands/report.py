"""The `report` command: a folder of runs in, tables and curves out."""

import math
import sys
from pathlib import Path


def report(
    folder: Path,
    /,
    out: Path | None = None,
    solved: float = 0.95,
    planner_iterations: int = 25,
    env: tuple[str, ...] = (),
) -> None:
    """Write the learning curves and the table of final returns of all the runs under a folder.

    Args:
        folder: A folder of runs, at any depth. Or an earlier report, to redraw it from its CSV files.
        out: Where to write. None: FOLDER/report, or the earlier report's own folder.
        solved: The score that counts as solved, from 0 (the random policy) to 1 (the planner's).
        planner_iterations: The planner's effort on each env. Raise it if agents beat its line.
        env: The runs' `module:id` envs whose modules may be imported, though no installed package has them.
    """
    from agents.experiments.report import figure, results, table
    from pomdp_gym.registration import resolve

    if not math.isfinite(solved):
        raise ValueError(f"solved is {solved}; it should be a score, such as 0.95")
    if planner_iterations < 1:
        raise ValueError(f"planner_iterations is {planner_iterations}; it should be at least 1")
    if not folder.is_dir():
        raise ValueError(f"there is no folder {folder}")
    for name in env:
        resolve(name)  # imports its module
    redrawing = (folder / results.RUNS).exists() and not any(results.run_folders(folder))
    runs, curves = results.read(folder) if redrawing else results.collect(folder, planner_iterations)
    out = out or (folder if redrawing else folder / "report")
    out.mkdir(parents=True, exist_ok=True)
    results.write(out, runs, curves)
    # Read back what was written, so that a report redrawn from its CSV files is this very report.
    runs, curves = results.read(out)
    print(table.write(out, runs, solved))
    figure.write(out, runs, curves)
    print(
        f"Wrote table.md, table.csv, curves.pdf, curves.png, runs.csv and curves.csv in {out}",
        file=sys.stderr,
    )
