"""A report's data, as two frames and two files: a row for each run, and a row for each point of a curve."""

from pathlib import Path

import pandas as pd

from agents.experiments.report.csv_files import read_csv, write_csv

RUNS, CURVES = "runs.csv", "curves.csv"
FORMAT = 2
FINISHED = "finished"
RETURN, UNDISCOUNTED = "return_mean", "undiscounted_return_mean"
KEY = ["env", "method", "seed"]
REFERENCES = ["random_return", "blind_return", "planner_return", "planner_stderr"]

# A new column goes last, since a spreadsheet may refer to the others by their places.
RUN_COLUMNS: dict[str, type] = {
    "env": str,
    "method": str,
    "seed": int,
    "steps": int,
    **dict.fromkeys(
        ["seconds", RETURN, "return_stderr", UNDISCOUNTED, "random_return", "planner_return"], float
    ),
    "status": str,
    "folder": str,
    **dict.fromkeys(["blind_return", "planner_stderr", "discount"], float),
    "model_digest": str,
    **dict.fromkeys(["n_parameters", "privileged", "style", "format"], int),
    "planner": str,
}
CURVE_COLUMNS: dict[str, type] = {
    "env": str,
    "method": str,
    "seed": int,
    "steps": int,
    RETURN: float,
    UNDISCOUNTED: float,
}


def metric_column(name: str) -> str:
    """The column of a metric, which may be named as in a run's log."""
    short = name.removeprefix("eval/").removesuffix("_mean") + "_mean"
    if name in RUN_COLUMNS and short not in (RETURN, UNDISCOUNTED):
        raise ValueError(f"metric is {name!r}; it should be return, undiscounted_return or a logged metric")
    return short if short in (RETURN, UNDISCOUNTED) else name


def write(out: Path, runs: pd.DataFrame, curves: pd.DataFrame) -> None:
    write_csv(out / RUNS, _with_whole_numbers(runs.assign(format=FORMAT), RUN_COLUMNS))
    write_csv(out / CURVES, _with_whole_numbers(curves, CURVE_COLUMNS))


def read(folder: Path, metric: str = RETURN) -> tuple[pd.DataFrame, pd.DataFrame]:
    runs = read_csv(folder / RUNS, RUN_COLUMNS | {metric: float}, [*KEY, "steps", "status", metric])
    curves = read_csv(folder / CURVES, CURVE_COLUMNS | {metric: float}, [*KEY, "steps", metric])
    if (found := runs.format.min()) > FORMAT:
        reads = f"this version reads up to {FORMAT}; upgrade pomdp-gym"
        raise ValueError(f"{folder / RUNS} has format {found:g}, and {reads}")
    runs.loc[runs.status.str.lower() == FINISHED, "status"] = FINISHED
    finished = runs[runs.status == FINISHED]
    _require(folder / RUNS, runs, ["status"])
    _require(folder / RUNS, finished, KEY)
    _require(folder / CURVES, curves, [*KEY, "steps"])
    for line in finished.index[finished.duplicated(KEY)]:
        raise ValueError(f"{folder / RUNS}: line {line} repeats the env, method and seed of an earlier run")
    models = finished[finished.model_digest != ""].groupby("env").model_digest.nunique()
    for env in models.index[models > 1]:
        raise ValueError(f"{folder / RUNS}: the runs of {env} have different models; give each its own name")
    return runs, curves


def _with_whole_numbers(frame: pd.DataFrame, kinds: dict[str, type]) -> pd.DataFrame:
    return frame.astype({name: "Int64" for name, kind in kinds.items() if kind is int})


def _require(path: Path, frame: pd.DataFrame, columns: list[str]) -> None:
    lacking = frame[columns].isna() | (frame[columns] == "")
    for line in frame.index[lacking.any(axis=1)]:
        names = " or ".join(name for name in columns if lacking.loc[line, name])
        raise ValueError(f"{path}: line {line} has no {names}; fill it in, or delete the line")
