"""The numbers of a report's three tables: by env and method, across envs, and against a baseline."""

from typing import Any

import numpy as np
import pandas as pd

from agents.core.digits import without_rounding
from agents.experiments.report import intervals
from agents.experiments.report.intervals import Estimate, difference, estimate, interquartile_mean
from agents.experiments.report.results import FINISHED, KEY
from agents.experiments.report.selection import ReportView

ALL_ENVS = "all envs (score)"
ByEnv = dict[str, np.ndarray]  # a value for each seed


def by_env(selection: ReportView) -> pd.DataFrame:
    rows, needed = [], steps_to_solve(selection)
    for env, method, seeds in selection.groups():
        done, reference = seeds[seeds.status == FINISHED], selection.references[env]
        values, mark = done.value.to_numpy(), reference.solved_mark(selection.solved)
        iqm = estimate(interquartile_mean, [values]) if len(done) else None
        rows.append(
            {
                "env": env,
                "method": method,
                "seeds": len(done),
                "incomplete": len(seeds) - len(done),
                "steps": done.steps.mean(),
                "return_mean": done.value.mean(),
                "return_stderr": done.value.sem(),
                **_columns("iqm", iqm),
                "solved": np.nan if np.isnan(mark) else (done.value >= mark).mean(),
                "seconds": done.seconds.mean(),
                "random_return": reference.random,
                "planner_return": reference.planner,
                "blind_return": np.nan if env in selection.old_mark else reference.blind,
                "solved_mark": mark,
                "steps_to_solve": needed[done.index].median(),
                "interval": iqm.kind if iqm else "",
                "n_parameters": done.n_parameters.mean(),
                "privileged": done.privileged.max(),
                "metric": selection.metric,
            }
        )
    return pd.DataFrame(rows)


def steps_to_solve(selection: ReportView) -> pd.Series:
    """For each finished run, the first evaluation at the mark, or NaN without a mark.

    It is infinite for a run that ends unsolved: a curve has few episodes, and can get there by luck.
    """
    marks = {env: reference.solved_mark(selection.solved) for env, reference in selection.references.items()}
    curves, runs = selection.curves, selection.finished
    first = curves[curves.value >= curves.env.map(marks).astype(float)].groupby(KEY).steps.min()
    needed = pd.Series(first.reindex(pd.MultiIndex.from_frame(runs[KEY])).to_numpy(), runs.index)
    mark = runs.env.map(marks)
    return needed.fillna(runs.steps).where(runs.value >= mark, np.inf).where(mark.notna())


def scores(selection: ReportView) -> dict[str, ByEnv]:
    """The blind-to-planner scores of each method that has runs on every env with a scale."""
    envs = scaled_envs(selection)
    return {
        method: {env: selection.references[env].blind_score(values[env]) for env in envs}  # type: ignore
        for method, values in _values(selection).items()
        if envs and values.keys() >= set(envs)
    }


def scaled_envs(selection: ReportView) -> list[str]:
    played = set(selection.finished.env)
    return [e for e in selection.envs if e in played and not np.isnan(selection.references[e].solved_mark())]


def across_envs(selection: ReportView) -> pd.DataFrame:
    rows, needed, runs = [], steps_to_solve(selection), selection.finished
    for method, own in scores(selection).items():
        iqm = estimate(interquartile_mean, list(own.values()))
        counted = runs[(runs.method == method) & runs.env.isin(own)]
        marks = counted.env.map(lambda env: selection.references[env].solved_mark(selection.solved))
        rows.append(
            {
                "method": method,
                "envs": len(own),
                "runs": len(counted),
                **_columns("score_iqm", iqm),
                "interval": iqm.kind,
                "solved": (counted.value >= marks).groupby(counted.env).mean().mean(),
                "steps_to_solve": needed[counted.index].median(),
            }
        )
    return pd.DataFrame(rows)


def against(selection: ReportView, baseline: str) -> pd.DataFrame:
    """Each other method beside the baseline: on each env that both ran, and then in score across envs."""
    rows, values, scored = [], _values(selection), scores(selection)
    for method in (method for method in values if method != baseline):
        for env in (env for env in values[method] if env in values[baseline]):
            pair = [values[method][env]], [values[baseline][env]]
            rows.append({"env": env, "method": method, **_compare(intervals.mean, *pair)})
        if method in scored and len(scored.get(baseline, ())) > 1:
            pair = list(scored[method].values()), list(scored[baseline].values())
            rows.append({"env": ALL_ENVS, "method": method, **_compare(interquartile_mean, *pair)})
    return pd.DataFrame(rows).assign(baseline=baseline)


def _compare(
    statistic: intervals.Statistic, ours: list[np.ndarray], theirs: list[np.ndarray]
) -> dict[str, Any]:
    gain = estimate(difference(statistic), ours, theirs)
    scale = max(np.abs(seeds).max() for seeds in (*ours, *theirs))
    differences = {name: without_rounding(end, scale) for name, end in _columns("difference", gain).items()}
    probability = _columns("improvement", estimate(intervals.probability_of_improvement, ours, theirs))
    if gain.kind != intervals.INTERVAL:  # the range of a probability is nearly always 0 to 1
        probability |= {"improvement_low": np.nan, "improvement_high": np.nan}
    return {**differences, **probability, "interval": gain.kind}


def _values(selection: ReportView) -> dict[str, ByEnv]:
    values: dict[str, ByEnv] = {method: {} for method in selection.methods}
    for env, method, seeds in selection.groups():
        if len(done := seeds[seeds.status == FINISHED]):
            values[method][env] = done.sort_values("seed").value.to_numpy()
    return values


def _columns(name: str, found: Estimate | None) -> dict[str, float]:
    value, low, high = map(float, found[:3]) if found else (np.nan,) * 3
    return {name: value, f"{name}_low": low, f"{name}_high": high}
