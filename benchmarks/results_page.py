"""Rebuilds the tables of results/README.md and the figures beside it, from the committed CSV files alone.

A table stands in the page between `<!-- name -->` and `<!-- end -->`, where name is a key of TABLES.
"""

import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from agents.experiments.report import figure, results, table
from agents.experiments.report.selection import ReportView, select
from agents.tabular.plot import draw

RESULTS = Path(__file__).parents[1] / "results"
PAGE = RESULTS / "README.md"
SWEEPS = sorted(path.parent.name for path in RESULTS.glob("*/runs.csv"))
SHOWN = [sweep for sweep in SWEEPS if not sweep.endswith("_tuning")]  # the page only links to those


def view(sweep: str) -> ReportView:
    runs, curves = results.read(RESULTS / sweep)
    if (runs.status != results.FINISHED).any():
        raise SystemExit(f"results/{sweep} has unfinished runs; run its sweep again")
    return select(runs, curves)


def reported(sweep: str) -> list[dict]:
    """The first table of the sweep's report, with fewer columns."""
    with tempfile.TemporaryDirectory() as out:
        first = table.write(Path(out), view(sweep))[0].partition("\n\n")[0]
    headings, _, *rows = ([cell.strip() for cell in line[2:-2].split(" | ")] for line in first.splitlines())
    frame = pd.DataFrame(rows, columns=headings)
    return frame.drop(columns=["Steps to solve", "Seconds", "Random", "Blind"], errors="ignore").to_dict(
        "records"
    )


def same_return() -> list[dict]:
    """When each model-free agent's mean curve first reaches 95% of RecurrentPPO's final return, if it does.

    A run's seconds are taken to be spread evenly over its steps.
    """
    ours, theirs = results.read(RESULTS / "poster"), results.read(RESULTS / "stock_ppo")
    runs, curves = (pd.concat(frames) for frames in zip(theirs, ours, strict=True))
    means = runs[runs.privileged == 0].groupby(["env", "method"], sort=False)[["steps", "seconds"]].mean()
    rows = []
    for env in ours[0].env.unique():
        mark = 0.95 * theirs[0][theirs[0].env == env].return_mean.mean()
        for method, whole in means.loc[env].iterrows():
            curve = (
                curves[(curves.env == env) & (curves.method == method)].groupby("steps").return_mean.mean()
            )
            steps = curve.index[curve >= mark].min()
            if steps >= 0:
                seconds = steps / whole.steps * whole.seconds
                cost = {"Steps": f"{steps:,.0f}", "Seconds": f"{seconds:.0f}"}
                total = {"Seconds for the whole run": f"{whole.seconds:.0f}"}
                rows.append({"Env": env, "Return": f"{mark:.3f}", "Method": method, **cost, **total})
    return rows


def latent() -> list[dict]:
    return [
        {
            "Env": env,
            "Seeds": len(seeds),
            "Steps": f"{seeds.steps.mean():,.0f}",
            "Return": f"{seeds['return'].mean():.3f} ± {seeds['return'].sem():.3f}",
            "Worst seed": f"{seeds['return'].min():.3f}",
            "CPU seconds": f"{seeds.cpu_seconds.mean():.0f}",
        }
        for env, seeds in pd.read_csv(RESULTS / "latent" / "domains.csv").groupby("domain", sort=False)
    ]


def suite() -> list[dict]:
    """Models on which every agent has at least 0.9 share one row."""
    frame = pd.concat(
        pd.read_csv(path).assign(agent=path.stem) for path in sorted(RESULTS.glob("suite/*.csv"))
    )
    frame["score"] = frame.score.clip(0, 1)
    scores = frame.pivot_table("score", "model", "agent")
    easy = (scores >= 0.9).all(axis=1)
    lines = {
        "**All 23 models**": scores.mean(),
        "**The 8 that were not tuned on**": scores.loc[frame.model[frame.untuned].unique()].mean(),
        f"{easy.sum()} on which all reach 0.9": scores[easy].mean(),
        **dict(scores[~easy].iterrows()),
    }
    seconds = frame.groupby("agent").cpu_seconds.median().map("{:.1f}".format)
    rows = [{"Mean score": name, **line.map("{:.2f}".format).to_dict()} for name, line in lines.items()]
    return [*rows, {"Mean score": "*Median CPU seconds*", **seconds.to_dict()}]


def pasql(name: str) -> pd.DataFrame:
    return pd.read_csv(RESULTS / "pasql" / f"{name}.csv")


def periods() -> list[dict]:
    frame = pasql("periods").set_index("period")
    return [
        {"Period": name.capitalize(), **frame[name].map(style.format).to_dict()}
        for name, style in (("published", "{:.3f}"), ("computed", "{:.4f}"))
    ]


def six_states() -> list[dict]:
    learned = pasql("convergence").drop(columns="seed").rename(columns={"behavior": "policy"})
    frame = pasql("six_states").merge(learned, how="left")
    frame.columns = pd.Index(name.replace("_", " ").capitalize() for name in frame.columns)
    return frame.to_dict("records")


def search() -> list[dict]:
    return [
        {
            "Period": period,
            "Optimum": seeds.optimum.max(),
            "Uniform behavior, best seed": seeds.uniform.max(),
            "Search, worst seed": seeds.search.min(),
            "Millions of steps, each seed": ", ".join(str(steps // 10**6) for steps in seeds.steps),
        }
        for period, seeds in pasql("search").groupby("period")
    ]


def speed() -> list[dict]:
    def short(cell: float | str) -> str:
        value = float(cell)
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    return [
        {
            "Script": path.stem,
            "Measure": row.measure,
            "Value": f"{short(row.value)} {row.unit}".strip(),
            "Ratio": f"{short(row.ratio)} × {row.peer} ({short(row.peer_value)})" if row.peer else "",
        }
        for path in sorted(RESULTS.glob("speed/*.csv"))
        for row in pd.read_csv(path, keep_default_na=False).itertuples()
    ]


TABLES: dict[str, Callable[[], list[dict]]] = {
    **{sweep: partial(reported, sweep) for sweep in SHOWN},
    **{rows.__name__: rows for rows in (same_return, latent, suite, periods, six_states, search, speed)},
}


def markdown(rows: list[dict]) -> str:
    frame = pd.DataFrame(rows).astype(object).fillna("")
    lines = [frame.columns, ["---"] * frame.shape[1], *frame.to_numpy()]
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


def rebuilt(page: str) -> str:
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n{markdown(TABLES[found[1]]())}<!-- end -->",
        page,
        flags=re.DOTALL,
    )


def draw_iterates() -> None:
    frame = pasql("iterates")
    steps, shape = frame.steps.unique().tolist(), (frame.phase.nunique(), frame.agent_state.nunique(), -1)
    cells = list(dict.fromkeys(zip(frame.phase, frame.agent_state, strict=True)))
    values = frame.q.to_numpy().reshape(len(steps), len(cells), -1)
    limit = frame.limit[frame.steps == steps[0]].to_numpy().reshape(shape)
    draw(steps, cells, values, limit).savefig(RESULTS / "pasql" / "iterates.png")


if __name__ == "__main__":
    PAGE.write_text(rebuilt(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    for sweep in SWEEPS:
        figure.write(RESULTS / sweep, view(sweep))
    draw_iterates()
