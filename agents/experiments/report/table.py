"""A report's tables, as CSV, Markdown and LaTeX."""

import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from agents.core.digits import formatted, number, with_error
from agents.experiments.report import summaries
from agents.experiments.report.csv_files import write_csv
from agents.experiments.report.intervals import FEWEST_SEEDS, INTERVAL, RANGE
from agents.experiments.report.markup import TextTable, markdown_text
from agents.experiments.report.results import FINISHED, RETURN
from agents.experiments.report.selection import PRIVILEGED, ReportView
from agents.experiments.storage import write_text
from agents.planning.reference import KNOWN

Columns = dict[str, Callable[[Any], str]]  # each heading, and its cell for a row
_NOT_FOR_A_PAPER = ("Steps to solve", "Seconds", "Random", "Steps")  # without them, table.tex fits a page


def files(with_baseline: bool) -> list[str]:
    """All that `write` may write."""
    names = ["table", "scores", *(["comparison"] if with_baseline else [])]
    return ["table.md", *(f"{name}.{suffix}" for name in names for suffix in ("csv", "tex"))]


def write(out: Path, selection: ReportView) -> tuple[str, list[str]]:
    """Write the tables. Returns the Markdown, which has them all, and the names of the files."""
    parts = [("table", "", summaries.by_env(selection), _by_env)]
    parts.append(("scores", "## Across envs\n\n", summaries.across_envs(selection), _across_envs))
    if (baseline := selection.baseline) is not None:
        heading = f"## Against {markdown_text(baseline)}\n\n"
        parts.append(("comparison", heading, summaries.against(selection, baseline), _against))
    sections, names = [], ["table.md"]
    for name, heading, frame, describe in parts:
        if len(frame):
            write_csv(out / f"{name}.csv", frame, float_format="%.10g")
            columns, n_names, note = describe(selection, frame)
            sections.append(heading + _text_table(frame, columns, n_names, note).markdown())
            if name == "table":
                columns = {h: cell for h, cell in columns.items() if h not in _NOT_FOR_A_PAPER}
            write_text(out / f"{name}.tex", _text_table(frame, columns, n_names, note).latex())
            names += [f"{name}.csv", f"{name}.tex"]
    write_text(out / "table.md", text := "\n".join([*sections, *_omissions(selection)]))
    return text, names


def _text_table(frame: pd.DataFrame, columns: Columns, n_names: int, note: str) -> TextTable:
    rows = [[cell(row) for cell in columns.values()] for row in frame.itertuples()]
    return TextTable(list(columns), rows, n_names, note)


def _by_env(selection: ReportView, frame: pd.DataFrame) -> tuple[Columns, int, str]:
    measure = "Return" if selection.metric == RETURN else selection.metric
    columns: Columns = {
        "Env": lambda row: row.env,
        "Method": lambda row: selection.title(row.method),
        "Seeds": lambda row: (
            f"{row.seeds} of {row.seeds + row.incomplete}" if row.incomplete else str(row.seeds)
        ),
        "Steps": lambda row: formatted(row.steps, ",.0f"),
        measure: lambda row: with_error(row.return_mean, row.return_stderr),
        **_with_interval("IQM", "iqm", frame),
    }
    note = f"{measure} is the mean of the seeds' final values ± its standard error."
    note += f" IQM is their interquartile mean.{_interval_note(frame)}"
    if frame.solved.notna().any():
        columns |= _solved_columns()
        note += _solved_note(selection)
    columns["Seconds"] = lambda row: formatted(row.seconds, ".1f")
    if frame.n_parameters.notna().any():
        columns["Parameters"] = lambda row: formatted(row.n_parameters, ",.0f")
    for heading in ("Random", "Blind", "Planner"):
        if frame[name := f"{heading.lower()}_return"].notna().any():
            columns[heading] = lambda row, name=name: number(getattr(row, name))  # type: ignore[misc]
    if (frame.privileged == 1).any():
        note += f" {PRIVILEGED} marks a privileged method, which was given the true state or the model."
    return columns, 2, note


def _across_envs(selection: ReportView, frame: pd.DataFrame) -> tuple[Columns, int, str]:
    columns: Columns = {
        "Method": lambda row: selection.title(row.method),
        "Runs": lambda row: str(row.runs),
        **_with_interval("IQM of the score", "score_iqm", frame),
        **_solved_columns(),
    }
    envs = summaries.scaled_envs(selection)
    note = f"Over {', '.join(envs)}. A score is 0 at the blind baseline's return, and 1 at the planner's."
    return columns, 1, note + _old_mark_note(selection) + _interval_note(frame)


def _against(selection: ReportView, frame: pd.DataFrame) -> tuple[Columns, int, str]:
    columns: Columns = {
        "Env": lambda row: row.env,
        "Method": lambda row: selection.title(row.method),
        **_with_interval("Difference", "difference", frame),
        **_with_interval("Probability of improvement", "improvement", frame[frame.interval == INTERVAL]),
    }
    note = (
        f"The difference is the method's mean less that of {frame.baseline.iloc[0]}; across envs, it is "
        "that of the scores' IQMs. The probability is that of a run being higher than one of the baseline's."
    )
    return columns, 2, note + _interval_note(frame)


def _with_interval(heading: str, name: str, frame: pd.DataFrame) -> Columns:
    kinds = set(frame.interval) - {""}

    def cell(row: Any) -> str:
        value, low, high = (getattr(row, name + end) for end in ("", "_low", "_high"))
        prefix = "range " if row.interval == RANGE and INTERVAL in kinds else ""
        return number(value) + ("" if math.isnan(low) else f" [{prefix}{number(low)}, {number(high)}]")

    return {f"{heading} [{INTERVAL if INTERVAL in kinds else RANGE}]" if kinds else heading: cell}


def _solved_columns() -> Columns:
    return {
        "Solved": lambda row: formatted(row.solved, ".0%"),
        "Steps to solve": _steps_to_solve,
    }


def _steps_to_solve(row: Any) -> str:
    if math.isinf(row.steps_to_solve):  # the median seed is not solved
        return "too few solved" if row.solved else "not reached"
    return formatted(row.steps_to_solve, ",.0f")


def _interval_note(frame: pd.DataFrame) -> str:
    notes = {
        INTERVAL: " An interval is a bootstrap over the seeds of each env.",
        RANGE: f" With under {FEWEST_SEEDS} seeds, brackets hold the range from the worst to the best.",
    }
    return "".join(note for kind, note in notes.items() if kind in set(frame.interval))


def _solved_note(selection: ReportView) -> str:
    return (
        f" A seed is solved if it ends at least {selection.solved:g} of the way from the blind baseline's "
        "return to the planner's. That baseline is the best of the random policy and those that repeat one "
        f"action.{_planner_note(selection)}{_old_mark_note(selection)} Steps to solve is the median step of "
        "the first evaluation at that mark, so over half of the seeds must be solved."
    )


def _planner_note(selection: ReportView) -> str:
    envs = defaultdict(list)
    for env in summaries.scaled_envs(selection):
        envs[selection.references[env].planner_name].append(env)
    named = [f"{name} for {', '.join(own)}" for name, own in envs.items() if name]
    blind = " With a known optimum, the baseline is the best policy without memory." if KNOWN in envs else ""
    return f" Planner: {'; '.join(named)}.{blind}" if named else ""


def _old_mark_note(selection: ReportView) -> str:
    old = [env for env in summaries.scaled_envs(selection) if env in selection.old_mark]
    used = "so the old mark is used, which starts from the random policy's"
    return f" The files give no blind return for {', '.join(old)}, {used}." if old else ""


def _omissions(selection: ReportView) -> list[str]:
    """Whatever the tables and figures leave out."""
    notes, scaled, runs = list(selection.notes), summaries.scaled_envs(selection), selection.finished
    unscored = defaultdict(list)
    for env in (env for env in selection.envs if env not in scaled and selection.metric == RETURN):
        planned = not math.isnan(selection.references[env].planner)
        why = (
            "the planner cannot be told from the blind baseline"
            if planned
            else "there is no planner's return"
        )
        unscored[why].append(env)
    for why, envs in unscored.items():
        notes.append(f"No score or share solved is given for {', '.join(envs)}, since {why}.")
    if scaled and (partial := sorted(set(selection.methods) - summaries.scores(selection).keys())):
        lacking = f"Not compared across envs, since they lack runs on some: {', '.join(partial)}."
        notes.append(f"{lacking} Choose fewer envs with --envs.")
    alone = sorted(set(runs.env) - set(runs.env[runs.method == selection.baseline]))
    if selection.baseline is not None and alone:
        notes.append(f"The baseline has no finished run on {', '.join(alone)}.")
    sections = [f"{markdown_text(note)}\n" for note in notes]
    if len(left_out := selection.runs[selection.runs.status != FINISHED]):
        sections.append(f"Left out ({len(left_out)}):\n")
        lines = (
            f"{r.folder or f'{r.env}, {r.method}, seed {r.seed:.0f}'}: {r.status}"
            for r in left_out.itertuples()
        )
        sections.append("".join(f"- {markdown_text(line)}\n" for line in lines))
    return sections
