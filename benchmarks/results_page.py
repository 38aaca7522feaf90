"""Rebuilds the tables of results/README.md and the figures beside it, from the committed CSV files alone.

A table stands in the page between `<!-- name -->` and `<!-- end -->`, where name is a function here.
"""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from agents.experiments.report import figure, results
from agents.experiments.report.selection import select
from agents.planning import ReferenceReturns, blind_return
from agents.tabular.plot import draw
from pomdp_gym import make_model

RESULTS = Path(__file__).parents[1] / "results"
PAGE = RESULTS / "README.md"
SHOPPING_BLIND = blind_return(make_model("Shopping"), horizon=50)
DIGITS = {"Hallway": 3, "Hallway2": 3}
METHOD_NAMES = {
    "window-a2c include_actions=False window_size=1": "window-a2c, memoryless",
    "window-a2c include_actions=True window_size=4": "window-a2c, 4 steps",
    "replay-ppo joint=False": "replay-ppo",
    "replay-ppo joint=True": "replay-ppo, joint",
}


def runs(sweep: str) -> pd.DataFrame:
    frame = results.read(RESULTS / sweep)[0]
    if (frame.status != results.FINISHED).any():
        raise SystemExit(f"results/{sweep} has unfinished runs; run its sweep again")
    return frame.replace({"method": METHOD_NAMES})


def mean_and_error(seeds: pd.DataFrame) -> str:
    digits, returns = DIGITS.get(seeds.env.iloc[0], 2), seeds.return_mean
    return f"{returns.mean():.{digits}f} ± {returns.sem():.{digits}f}"


def each_seed(seeds: pd.DataFrame) -> str:
    return ", ".join(f"{value:.2f}" for value in seeds.return_mean)


def solved(seeds: pd.DataFrame) -> str:
    """On Shopping, by the report's definition. The first release's CSV files lack the blind return."""
    mark = solved_mark(runs("poster").query("env == 'Shopping'").assign(blind_return=SHOPPING_BLIND))
    return f"{(seeds.return_mean >= mark).sum()} of {len(seeds)}"


def by_method(frame: pd.DataFrame) -> list[dict]:
    rows = []
    for method, own in frame.groupby("method"):
        envs = dict(list(own.groupby("env")))
        rows.append(
            {
                "Agent": method,
                **{env: mean_and_error(seeds) for env, seeds in envs.items()},
                "Shopping solved": solved(envs["Shopping"]) if "Shopping" in envs else "",
                "Seconds on Hallway": f"{envs['Hallway'].seconds.mean():.0f}",
            }
        )
    return rows


def poster() -> list[dict]:
    ours = runs("poster")
    levels = ours.groupby("env")[["planner_return", "random_return"]].max()
    references = [
        {"Agent": f"*{name}*", **{env: f"{value:.{DIGITS.get(env, 2)}f}" for env, value in column.items()}}
        for name, column in (("planner", levels.planner_return), ("random", levels.random_return))
    ]
    return by_method(ours) + by_method(runs("paper")) + references


def variants() -> list[dict]:
    stock = pd.read_csv(RESULTS / "stock_ppo.csv").assign(method="sb3-contrib's RecurrentPPO")
    return by_method(runs("variants")) + by_method(stock)


def reliability() -> list[dict]:
    return [
        {
            "Agent": method,
            "Solved": solved(seeds),
            "Return": mean_and_error(seeds),
            "Worst seed": f"{seeds.return_mean.min():.2f}",
        }
        for method, seeds in runs("reliability").groupby("method")
    ]


def hard() -> list[dict]:
    return [
        {
            "Env": env,
            "Steps": f"{seeds.steps.mean():,.0f}",
            "Each seed": each_seed(seeds),
            "Planner": f"{seeds.planner_return.max():.2f}",
            "Random": f"{seeds.random_return.max():.2f}",
        }
        for env, seeds in runs("hard").groupby("env")
    ]


def prediction() -> list[dict]:
    long, short = runs("poster"), runs("reliability")
    defaults = pd.concat([long[long.env != "Shopping"], short[short.seed.isin(long.seed)]])
    ladder = {
        "recurrent-a2c": defaults[defaults.method == "recurrent-a2c"],
        "with prediction": runs("prediction"),
        "and the additions that need it: replay-a2c": defaults[defaults.method == "replay-a2c"],
    }
    return [
        {
            "Agent": name,
            **{env: mean_and_error(frame[frame.env == env]) for env in ("Hallway", "Hallway2")},
            "Shopping solved": solved(frame[frame.env == "Shopping"]),
        }
        for name, frame in ladder.items()
    ]


def ablation() -> list[dict]:
    frame, full = runs("ablation"), runs("hard")
    full = full[(full.env == "HeavenHell size=3") & full.seed.isin(frame.seed)]  # the default size
    frame = pd.concat([frame, full.assign(env="HeavenHell")])
    switch = frame.method.str.replace(r"^\S+ ?| ?steps=\d+", "", regex=True)
    return [
        {
            "Switched off": f"`{name}`" if name else "nothing",
            **{
                f"{env}, {steps:,.0f}": each_seed(seeds)
                for (env, steps), seeds in own.groupby(["env", "steps"])
            },
        }
        for name, own in frame.groupby(switch.to_numpy())
    ]


def compared(sweep: str) -> list[dict]:
    return [
        {
            "Env": env,
            "Agent": method,
            "Parameters": f"{seeds.n_parameters.max():,.0f}",
            "Steps": f"{seeds.steps.mean():,.0f}",
            "Return": mean_and_error(seeds),
            "Worst seed": f"{seeds.return_mean.min():.{DIGITS.get(env, 2)}f}",
            "Solved": f"{(seeds.return_mean >= solved_mark(seeds)).sum()} of {len(seeds)}",
        }
        for (env, method), seeds in runs(sweep).groupby(["env", "method"])
    ]


def solved_mark(seeds: pd.DataFrame) -> float:
    return ReferenceReturns(0, seeds.planner_return.max(), 0, seeds.blind_return.max()).solved_mark()


def memories() -> list[dict]:
    return compared("memories")


def losses() -> list[dict]:
    return compared("losses")


def other_envs() -> list[dict]:
    groups = pd.read_csv(RESULTS / "other_envs.csv").groupby(["env", "method"], sort=False)
    return [
        {"Task": env, "Agent": method, "Each seed": each_seed(s), "Seconds": f"{s.seconds.mean():.0f}"}
        for (env, method), s in groups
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
    table.__name__: table
    for table in (
        poster,
        variants,
        reliability,
        prediction,
        memories,
        losses,
        hard,
        ablation,
        other_envs,
        periods,
        six_states,
        search,
        speed,
    )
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
