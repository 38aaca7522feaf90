"""The part of the results that one report shows: its envs, methods, labels and metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from agents.experiments.report.results import FINISHED, KEY, REFERENCES, RETURN
from agents.experiments.report.style import assign_styles
from agents.experiments.report.upgrade import envs_on_the_old_mark
from agents.planning import ReferenceReturns
from agents.planning.reference import SOLVED

PRIVILEGED = "†"


@dataclass(frozen=True)
class ReportView:
    """Both frames hold the metric as `value`. `curves` has only finished runs, and `runs` has them all."""

    runs: pd.DataFrame
    curves: pd.DataFrame
    envs: list[str]
    methods: list[str]
    styles: dict[str, int]
    references: dict[str, ReferenceReturns]
    metric: str
    solved: float
    baseline: str | None
    notes: list[str]
    old_mark: set[str]
    """The envs without a blind return, whose scale starts at the random policy's."""

    def groups(self) -> Iterator[tuple[str, str, pd.DataFrame]]:
        """The runs of each env and method, finished or not, in the order of the tables."""
        found = dict(list(self.runs.groupby(["env", "method"])))
        for env in self.envs:
            yield from ((env, m, found[env, m]) for m in self.methods if (env, m) in found)

    @property
    def finished(self) -> pd.DataFrame:
        return self.runs[self.runs.status == FINISHED]

    def title(self, method: str) -> str:
        privileged = (self.runs.privileged[self.runs.method == method] == 1).any()
        return f"{method} {PRIVILEGED}" if privileged else method


def select(
    runs: pd.DataFrame,
    curves: pd.DataFrame,
    envs: Sequence[str] = (),
    methods: Sequence[str] = (),
    labels: Sequence[str] = (),
    metric: str = RETURN,
    solved: float = SOLVED,
    baseline: str | None = None,
) -> ReportView:
    runs, curves = runs.assign(value=runs[metric]), curves.assign(value=curves[metric])
    runs["style"] = runs.method.map(assign_styles(runs))
    unusable = (runs.status == FINISHED) & ~np.isfinite(runs.value)
    runs.loc[unusable, "status"] = f"it has no finite {metric}"
    renamed, notes = _renamings(labels, {*runs.env, *runs.method} - {""}), []
    chosen = {}
    for column, patterns in (("env", envs), ("method", methods)):
        names = sorted(set(runs[column]) - {""})
        kept = _choose(column, names, patterns, renamed)
        if others := [name for name in names if name not in kept]:
            notes.append(f"Not chosen: {', '.join(others)}.")
        chosen[column] = list(dict.fromkeys(renamed.get(name, name) for name in kept))
        runs, curves = runs[~runs[column].isin(others)], curves[~curves[column].isin(others)]
    if baseline is not None:
        fitting = _choose("method", sorted(set(runs.method) - {""}), [baseline], renamed)
        baseline, *rivals = {renamed.get(name, name) for name in fitting}
        if rivals or len(chosen["method"]) < 2:
            raise ValueError(f"the baseline should be one method among several; found {', '.join(fitting)}")
    _check_distinct(runs, renamed)
    runs, curves = (_renamed(frame, renamed) for frame in (runs, curves))
    finished = runs[runs.status == FINISHED]
    if finished.empty:
        raise ValueError(f"none of the chosen runs is finished with a finite {metric}")
    curves = _curves_of(finished, curves, runs, notes)
    references = {env: _reference(own, metric) for env, own in runs.groupby("env")}
    styles = {method: int(style) for method, style in runs.groupby("method")["style"].min().dropna().items()}
    envs, methods = ([name for name in chosen[column] if name in set(runs[column])] for column in chosen)
    old_mark = envs_on_the_old_mark(runs)
    return ReportView(
        runs, curves, list(envs), list(methods), styles, references, metric, solved, baseline, notes, old_mark
    )


def _choose(kind: str, names: Sequence[str], patterns: Sequence[str], renamed: dict[str, str]) -> list[str]:
    """The names that fit, in the order of the patterns. A pattern is a name, old or new, or has wildcards."""
    chosen = []
    for pattern in patterns:
        spellings = {name: (name, renamed.get(name, name)) for name in names}
        fitting = [name for name in names if pattern in spellings[name]] or [
            name for name in names if any(fnmatchcase(s.lower(), pattern.lower()) for s in spellings[name])
        ]
        if not fitting:
            raise ValueError(f"there is no {kind} {pattern!r}; there are {', '.join(map(repr, names))}")
        chosen += fitting
    return list(dict.fromkeys(chosen)) or list(names)


def _renamings(labels: Sequence[str], names: set[str]) -> dict[str, str]:
    """Read OLD=NEW words. Both sides may hold "=", so OLD is the longest known name that fits."""
    renamed = {}
    for word in labels:
        old = max((name for name in names if word.startswith(f"{name}=")), key=len, default=None)
        if old is None or not word[len(old) + 1 :].strip():
            known = ", ".join(map(repr, sorted(names)))
            raise ValueError(f"--labels takes OLD=NEW, where OLD is one of {known}; found {word!r}")
        renamed[old] = word[len(old) + 1 :].strip()
    return renamed


def _renamed(frame: pd.DataFrame, renamed: dict[str, str]) -> pd.DataFrame:
    return frame.assign(**{c: frame[c].map(lambda name: renamed.get(name, name)) for c in ("env", "method")})


def _check_distinct(runs: pd.DataFrame, renamed: dict[str, str]) -> None:
    """Methods may share a label across envs, as when each env has its own tuning, but not within one."""
    for names in (set(runs.env), *(set(own.method) for _, own in runs.groupby("env"))):
        taken: dict[str, str] = {}
        for name in sorted(names):
            if (other := taken.setdefault(renamed.get(name, name), name)) != name:
                raise ValueError(f"--labels gives {other!r} and {name!r} one name, which would average them")


def _curves_of(
    finished: pd.DataFrame, curves: pd.DataFrame, runs: pd.DataFrame, notes: list[str]
) -> pd.DataFrame:
    def keys(frame: pd.DataFrame) -> set[tuple]:
        return set(frame[KEY].drop_duplicates().itertuples(index=False, name=None))

    def name(what: str, found: set[tuple]) -> None:
        if found:
            notes.append(f"{what}: {'; '.join(f'{e}, {m}, seed {s:.0f}' for e, m, s in sorted(found))}.")

    name("Curves that are left out, since runs.csv lacks their run", keys(curves) - keys(runs))
    curves = curves.merge(finished[KEY], on=KEY)
    if curves[RETURN].notna().any() and curves.value.equals(curves[RETURN]):
        name("Curves with a missing point, which is skipped", keys(curves[~np.isfinite(curves.value)]))
    curves = curves[np.isfinite(curves.value)].drop_duplicates([*KEY, "steps"], keep="last")
    name("Runs that are in the tables, but have no curve", keys(finished) - keys(curves))
    return curves.sort_values([*KEY, "steps"])


def _reference(runs: pd.DataFrame, metric: str) -> ReferenceReturns:
    """NaN for what the env lacks. If its rows disagree, as in files that were joined, the best planner's."""
    rows = runs[REFERENCES].replace([np.inf, -np.inf], np.nan)
    random, blind, _, _ = rows.max()
    *_, planner, stderr = rows.sort_values("planner_return", na_position="first").iloc[-1]
    if metric != RETURN:
        return ReferenceReturns(np.nan, np.nan, np.nan)
    names = runs.reindex(columns=["planner"]).planner[rows.planner_return == planner].dropna()
    return ReferenceReturns(random, planner, np.nan_to_num(stderr), blind, max(names, default=""))
