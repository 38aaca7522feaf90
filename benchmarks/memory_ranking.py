"""How well the profile in results/memory ranks the same cells' returns under recurrent-ppo, as Markdown.

A cell's standing on a task is its mean score over the levels of training. Each of POPGym's tasks is paired
with the task of ours that is most like it.
"""

from pathlib import Path

import pandas as pd

RESULTS = Path(__file__).parents[1] / "results" / "memory"
POPGYM = {"RepeatFirstEasy": "Delay", "RepeatPreviousEasy": "NBack", "CountRecallEasy": "Count"}


def rank_correlation(a: pd.Series, b: pd.Series) -> str:
    """Spearman's. Values that agree to two decimals are tied."""
    a, b = a.round(2), b.round(2)
    return "–" if min(a.nunique(), b.nunique()) == 1 else f"{a.corr(b, method='spearman'):.2f}"


def table() -> str:
    scores, runs = pd.read_csv(RESULTS / "scores.csv"), pd.read_csv(RESULTS / "ppo" / "runs.csv")
    standings = scores[scores.trained].groupby(["task", "cell"]).score.mean()
    runs["cell"] = runs.method.str.extract(r"cell=(\w+)", expand=False).fillna("lstm")
    scaled = (runs.return_mean - runs.blind_return) / (runs.planner_return - runs.blind_return)
    runs["value"], rows = scaled.fillna(runs.return_mean), []
    runs["env"] = runs.env.str.extract(r"^(?:popgym\W)*(\w+)", expand=False)
    for env in [*scores.task.unique(), *POPGYM]:
        task = POPGYM.get(env, env)
        by_seed = runs[runs.env == env].pivot(index="cell", columns="seed", values="value")
        means = by_seed.mean(axis=1)
        row = {"Env": env, "Task": task, **{cell: f"{means[cell]:.2f}" for cell in scores.cell.unique()}}
        row["ρ with the profile"] = rank_correlation(standings[task], means)
        row["ρ between the seeds"] = rank_correlation(by_seed.iloc[:, 0], by_seed.iloc[:, 1])
        rows.append(row)
    return pd.DataFrame(rows).to_markdown(index=False, disable_numparse=True)


if __name__ == "__main__":
    print(table())
