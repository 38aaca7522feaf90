"""Rebuilds the tables of the front page and of results/, and the figures, from the committed CSV files alone.

A table stands in a page between `<!-- name -->` and `<!-- end -->`, where name is a key of TABLES.
"""

import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import matplotlib as mpl
import pandas as pd

from agents.experiments.report import figure, results, style, table
from agents.experiments.report.selection import ReportView, select
from agents.tabular.plot import draw

RESULTS = Path(__file__).parents[1] / "results"
PAGES = [RESULTS.parent / "README.md", *sorted(RESULTS.rglob("README.md"))]
SHOWN = ["paper", "paper_tuned", "poster", "reliability", "stock_ppo"]
PLANNER = "The planner"
STOCK = "sb3-contrib's RecurrentPPO"
LABELS = {"sb3_contrib:RecurrentPPO": STOCK}
COMPARED = ["replay-ppo", "replay-a2c", "recurrent-ppo", STOCK]
HALLWAYS = ["Hallway", "Hallway2"]
EARLY = 100_000
# The best of 13 memories within 15M steps, after Morad et al. (2023).
POPGYM_BEST = {
    "RepeatPrevious": 1.0,
    "RepeatFirst": 1.0,
    "HigherLower": 0.53,
    "Autoencode": -0.28,
    "MultiarmedBandit": 0.63,
    "PositionOnlyCartPole": 1.0,
    "PositionOnlyPendulum": 0.91,
    "CountRecall": 0.51,
    "NoisyPositionOnlyCartPole": 1.0,
    "Battleship": -0.29,
    "MineSweeper": 0.69,
    "Concentration": -0.04,
}
SCRIPTED = {"Battleship": 0.46, "MineSweeper": 0.74, "CountRecall": 1.0, "Concentration": 0.82}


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


def joined(*sweeps: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The runs and the curves of several sweeps."""
    runs, curves = zip(*(results.read(RESULTS / sweep) for sweep in sweeps), strict=True)
    return pd.concat(runs, ignore_index=True), pd.concat(curves, ignore_index=True)


def compared() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The runs and curves of our main deep agents and of RecurrentPPO, on the poster's three domains."""
    frames = joined("poster", "reliability", "stock_ppo")
    runs, curves = (frame.replace({"method": LABELS}) for frame in frames)
    return runs[runs.method.isin(COMPARED)], curves[curves.method.isin(COMPARED)]


def mean_returns() -> pd.DataFrame:
    """A row for the planner and for each agent, and a column for each domain."""
    runs, _ = compared()
    deep = runs.pivot_table("return_mean", "method", "env").loc[COMPARED]
    others = {
        PLANNER: runs.groupby("env").planner_return.max(),
        "latent": pd.read_csv(RESULTS / "latent" / "domains.csv").groupby("domain")["return"].mean(),
    }
    return pd.concat([pd.DataFrame(others).T, deep])[deep.columns]


def returns() -> list[dict]:
    return [
        {"Agent": agent, **row.map("{:.2f}".format).to_dict()} for agent, row in mean_returns().iterrows()
    ]


def headlines() -> list[dict]:
    means, scores = mean_returns(), suite_runs().pivot_table("score", "model", "agent")
    timed = pd.concat(pd.read_csv(RESULTS / "speed" / f"{name}.csv") for name in ("pobax_peer", "simulator"))
    speeds = timed.set_index(["measure", "peer"])
    training = speeds.loc["recurrent-ppo, the built-in GRU", "pobax"]
    stepping = speeds.loc["gym.make: Hallway", "FrozenLake-v1"]
    popgym_means = deep_runs().groupby("task")["return"].mean()
    rows = [
        *(
            (
                f"[Return on POPGym's {task}](results/deep/README.md)",
                f"`replay-q`: {popgym_means[task]:.2f}",
                f"The published best: {POPGYM_BEST[task]:.2f}. A scripted player: {SCRIPTED[task]:.2f}",
            )
            for task in ("Battleship", "Concentration")
        ),
        *(
            (
                f"[Return on {env}](results/poster/README.md), where the planner has {mean[PLANNER]:.2f}",
                f"`replay-ppo`: {mean['replay-ppo']:.2f}",
                f"{STOCK}: {mean[STOCK]:.2f}",
            )
            for env, mean in means[HALLWAYS].items()
        ),
        (
            f"[Score on {len(scores)} public models](results/suite/README.md), where the planner has 1",
            f"`latent`: {scores['latent'].mean():.2f}",
            f"`replay-q`: {scores['replay-q'].mean():.2f}",
        ),
        (
            "[Training steps a second](results/speed/README.md), at matched settings",
            f"`recurrent-ppo`: {training.value:,.0f}",
            f"pobax, in JAX: {training.peer_value:,.0f}",
        ),
        (
            "[Env steps a second](results/speed/README.md)",
            f"Hallway: {stepping.value:,.0f}",
            f"Gymnasium's FrozenLake: {stepping.peer_value:,.0f}",
        ),
    ]
    return [dict(zip(("Measure", "Result", "For comparison"), row, strict=True)) for row in rows]


def plain_ppo() -> list[dict]:
    _, curves = joined("stock_ppo", "plain_ppo")
    early = curves[curves.steps.between(EARLY, 1.01 * EARLY) & (curves.env != "Shopping")]
    ours = pd.read_csv(RESULTS / "plain_ppo" / "ours.csv")
    columns = {
        "Ours": ours[ours.critic_memory == "shared"].groupby("env")["return"],
        'With `critic_memory="own"`': ours[ours.critic_memory == "own"].groupby("env")["return"],
        "RecurrentPPO": early.groupby("env").return_mean,
    }
    cells = {name: seeds.agg(lambda x: f"{x.mean():.3f} ± {x.sem():.3f}") for name, seeds in columns.items()}
    return pd.DataFrame(cells).reset_index(names="Env").to_dict("records")


def deep_runs() -> pd.DataFrame:
    return pd.read_csv(RESULTS / "deep" / "tasks.csv")


def each_seed(task: str, seeds: pd.DataFrame) -> dict:
    return {
        "Task": task,
        "Steps": f"{seeds.steps.max():,}",
        "Each seed's return": ", ".join(seeds["return"].map("{:.2f}".format)),
        "CPU seconds": f"{seeds.cpu_seconds.mean():.0f}",
    }


def popgym() -> list[dict]:
    return [
        each_seed(task, seeds) | {"Published": f"{POPGYM_BEST[task]:.2f}", "Scripted": SCRIPTED.get(task)}
        for task, seeds in deep_runs().groupby("task")
        if task in POPGYM_BEST
    ]


def domains() -> list[dict]:
    return [each_seed(task, seeds) for task, seeds in deep_runs().groupby("task") if task not in POPGYM_BEST]


def ablation(is_q: bool) -> pd.DataFrame:
    runs = pd.read_csv(RESULTS / "deep" / "ablation.csv")
    return runs[(runs.algo != "replay-a2c") == is_q]


def q_parts() -> list[dict]:
    return [
        {
            "Task": task,
            "Steps": f"{seeds.steps.iloc[0]:,}",
            "Without": part,
            "Seeds": len(seeds),
            "Score": f"{seeds.score.mean():.2f} ± {seeds.score.sem():.2f}",
        }
        for (task, part), seeds in ablation(is_q=True).groupby(["task", "without"], sort=False)
    ]


def a2c_parts() -> list[dict]:
    """The change is from the run with the same task and seed that lacks nothing."""
    scores = ablation(is_q=False).pivot_table("score", ["task", "seed"], "without")
    changes = scores.sub(scores.pop("nothing"), axis=0)
    return [
        {
            "Without": part,
            "Change in score": f"{change.mean():.2f} ± {change.sem():.2f}",
            "Worse by 0.2 on": ", ".join(change.groupby("task").mean().loc[lambda x: x <= -0.2].index),
        }
        for part, change in changes.items()
    ]


def confirmed() -> list[dict]:
    return [
        {
            "Table": run["sweep"],
            "Env": run["env"],
            "Agent": run["algo"],
            "Its seeds": f"{run['lowest']:.3f} to {run['highest']:.3f}",
            "Run again": f"{run['return']:.3f}",
        }
        for run in pd.read_csv(RESULTS / "confirmed.csv").to_dict("records")
    ]


def simulators() -> list[dict]:
    return [
        {
            "Task": task,
            "Seeds": ", ".join(seeds.seed.astype(str)),
            "Seconds": ", ".join(seeds.seconds.map("{:.0f}".format)),
            "Return": ", ".join(seeds["return"].map("{:.2f}".format)),
            "Its standard error": f"{seeds.stderr.max():.2f}",
            "Score": ", ".join(seeds.score.dropna().map("{:.2f}".format)),
            "Gain over the rule": ", ".join(
                f"{run.gain_low:.2f} to {run.gain_high:.2f}"
                for run in seeds.dropna(subset="rule").itertuples()
            ),
        }
        for task, seeds in pd.read_csv(RESULTS / "simulators" / "learned.csv").groupby("task", sort=False)
    ]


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


def suite_runs() -> pd.DataFrame:
    frame = pd.concat(
        pd.read_csv(path).assign(agent=path.stem) for path in sorted(RESULTS.glob("suite/*.csv"))
    )
    return frame.assign(score=frame.score.clip(0, 1))


def suite() -> list[dict]:
    """Models on which every agent has at least 0.9 share one row."""
    frame = suite_runs()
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
    return pd.read_csv(RESULTS / "pasql" / f"{name}.csv").drop(columns=["version", "processor"])


def periods() -> list[dict]:
    frame = pasql("periods").set_index("period")
    return [
        {"Period": name.capitalize(), **frame[name].map(digits.format).to_dict()}
        for name, digits in (("published", "{:.3f}"), ("computed", "{:.4f}"))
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
    **{rows.__name__: rows for rows in (headlines, returns, plain_ppo, popgym, domains, latent)},
    **{rows.__name__: rows for rows in (q_parts, a2c_parts)},
    **{rows.__name__: rows for rows in (suite, simulators, confirmed, periods, six_states, search, speed)},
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


def draw_curves() -> None:
    with mpl.rc_context(style.RC):
        for sweep in ("paper", "poster"):
            figure.draw(view(sweep)).savefig(RESULTS / sweep / "curves.png", dpi=200)
        figure.draw(select(*compared(), HALLWAYS, COMPARED)).savefig(RESULTS / "curves.png", dpi=200)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(rebuilt(page.read_text(encoding="utf-8")), encoding="utf-8")
    draw_curves()
    draw_iterates()
