"""Rebuilds the tables of results/README.md and the figures beside it, from the committed CSV files alone.

A table stands in the page between `<!-- name -->` and `<!-- end -->`, where name is a key of TABLES.
"""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from agents.experiments.report import figure, results
from agents.experiments.report.selection import select
from agents.planning import ReferenceReturns
from agents.tabular.plot import draw

RESULTS = Path(__file__).parents[1] / "results"
PAGE = RESULTS / "README.md"
DIGITS = {"Hallway": 3, "Hallway2": 3}


def runs(sweep: str) -> pd.DataFrame:
    frame = results.read(RESULTS / sweep)[0]
    if (frame.status != results.FINISHED).any():
        raise SystemExit(f"results/{sweep} has unfinished runs; run its sweep again")
    return frame


def mean_and_error(returns: pd.Series, digits: int) -> str:
    return f"{returns.mean():.{digits}f} ± {returns.sem():.{digits}f}"


def each_seed(returns: pd.Series) -> str:
    return ", ".join(f"{value:.2f}" for value in returns)


def solved(seeds: pd.DataFrame) -> str:
    mark = ReferenceReturns(0, seeds.planner_return.max(), 0, seeds.blind_return.max()).solved_mark()
    return f"{(seeds.return_mean >= mark).sum()} of {len(seeds)}"


def by_method(frame: pd.DataFrame) -> list[dict]:
    """A row for each method, and a column for each env."""
    return [
        {
            "Agent": method,
            **{
                env: mean_and_error(seeds.return_mean, DIGITS.get(env, 2))
                for env, seeds in own.groupby("env")
            },
        }
        for method, own in frame.groupby("method")
    ]


def compared(sweep: str) -> list[dict]:
    """A row for each env and method."""
    return [
        {
            "Env": env,
            "Agent": method,
            "Parameters": f"{seeds.n_parameters.max():,.0f}",
            "Steps": f"{seeds.steps.mean():,.0f}",
            "Return": mean_and_error(seeds.return_mean, 2),
            "Worst seed": f"{seeds.return_mean.min():.2f}",
            "Planner": f"{seeds.planner_return.max():.2f}",
            "Solved": solved(seeds),
        }
        for (env, method), seeds in runs(sweep).groupby(["env", "method"])
    ]


def poster() -> list[dict]:
    frame = runs("poster")
    levels = frame.groupby("env")[["planner_return", "blind_return"]].max()
    return by_method(frame) + [
        {"Agent": f"*{name.removesuffix('_return')}*", **column.map("{:.3f}".format).to_dict()}
        for name, column in levels.items()
    ]


def paper() -> list[dict]:
    return by_method(runs("paper"))


def stock_ppo() -> list[dict]:
    return by_method(pd.read_csv(RESULTS / "stock_ppo.csv").assign(method="sb3_contrib:RecurrentPPO"))


def latent() -> list[dict]:
    return [
        {
            "Env": env,
            "Steps": f"{seeds.steps.mean():,.0f}",
            "Seeds": len(seeds),
            "Return": mean_and_error(seeds["return"], DIGITS.get(env, 2)),
            "Worst seed": f"{seeds['return'].min():.{DIGITS.get(env, 2)}f}",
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


def other_envs() -> list[dict]:
    return [
        {"Task": env, **{method: each_seed(seeds.return_mean) for method, seeds in own.groupby("method")}}
        for env, own in runs("other_envs").groupby("env")
    ]


def pasql(name: str) -> pd.DataFrame:
    return pd.read_csv(RESULTS / "pasql" / f"{name}.csv")


def periods() -> list[dict]:
    table = pasql("periods").set_index("period")
    return [
        {"Period": name.capitalize(), **table[name].map(style.format).to_dict()}
        for name, style in (("published", "{:.3f}"), ("computed", "{:.4f}"))
    ]


def six_states() -> list[dict]:
    learned = pasql("convergence").drop(columns="seed").rename(columns={"behavior": "policy"})
    table = pasql("six_states").merge(learned, how="left")
    table.columns = pd.Index(name.replace("_", " ").capitalize() for name in table.columns)
    return table.to_dict("records")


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
    def short(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    return [
        {
            "Script": path.stem,
            "Measure": row.measure,
            "Value": f"{short(row.value)} {row.unit}".strip(),
            "Ratio": f"{short(float(row.ratio))} × {row.peer}" if row.peer else "",
        }
        for path in sorted(RESULTS.glob("speed/*.csv"))
        for row in pd.read_csv(path, keep_default_na=False).itertuples()
    ]


TABLES: dict[str, Callable[[], list[dict]]] = {
    **{name: partial(compared, name) for name in ("reliability", "hard", "memories", "losses")},
    **{table.__name__: table for table in (poster, latent, suite, paper, stock_ppo, other_envs)},
    **{table.__name__: table for table in (periods, six_states, search, speed)},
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
    table = pasql("iterates")
    steps, shape = table.steps.unique().tolist(), (table.phase.nunique(), table.agent_state.nunique(), -1)
    cells = list(dict.fromkeys(zip(table.phase, table.agent_state, strict=True)))
    values = table.q.to_numpy().reshape(len(steps), len(cells), -1)
    limit = table.limit[table.steps == steps[0]].to_numpy().reshape(shape)
    draw(steps, cells, values, limit).savefig(RESULTS / "pasql" / "iterates.png")


if __name__ == "__main__":
    PAGE.write_text(rebuilt(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
    for path in RESULTS.glob(f"*/{results.CURVES}"):
        figure.write(path.parent, select(*results.read(path.parent)))
    draw_iterates()
