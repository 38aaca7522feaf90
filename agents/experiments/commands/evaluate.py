"""The `evaluate` command."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from agents.core.settings import checked
from agents.experiments.env_spec import parse_env_kwargs, parse_value

MAX_VALUES = 1000


def evaluate(
    run: Path,
    /,
    env: str | None = None,
    env_kwargs: tuple[str, ...] = (),
    episodes: int | None = None,
    seed: int | None = None,
    deterministic: bool = False,
    discount: float | None = None,
    horizon: int | None = None,
    vary: str | None = None,
    out: Path | None = None,
    planner_iterations: int = 25,
    allow_import: tuple[str, ...] = (),
) -> None:
    """Evaluate a run's agent, and print the result as JSON. With no flags it repeats the run's own.

    A folder of runs, or --vary, gives a table and a plot over the seeds instead.

    Args:
        run: The run's folder, OUT/env/algo/settings-hash/seed. Or a folder of runs, at any depth.
        env: Another env, with the same observations and actions. It takes none of the run's parameters.
        env_kwargs: The env's parameters to change, such as `max_episode_steps=200`.
        episodes: How many episodes. None: as many as in the run's final evaluation.
        seed: The seed of the episodes. None: that of the run's final evaluation.
        deterministic: Take the likeliest action instead of sampling one.
        discount: The discount of the return. None: the model's, or 1 without a model.
        horizon: Steps after which an episode is cut. None: the run's, or this env's if the env is changed.
        vary: One parameter of the env and its values, such as `length=5,10,20`.
        out: Where to write the table and the plot. None: RUN/evaluations.
        planner_iterations: The planner's effort for each point of its line. 0: no planning.
        allow_import: Modules that the runs may import, though no installed package has them.
    """
    from agents.experiments.report.reevaluation import Reevaluation, evaluate_all
    from agents.experiments.runs.config import CONFIG, SUMMARY, RunConfig, digest
    from agents.planning.limits import MAX_EPISODES, MAX_HORIZON, MAX_ITERATIONS

    checked("episodes", episodes, int | None, least=1, most=MAX_EPISODES)
    checked("horizon", horizon, int | None, least=1, most=MAX_HORIZON)
    checked("planner_iterations", planner_iterations, int, least=0, most=MAX_ITERATIONS)
    how = Reevaluation(
        env, parse_env_kwargs(env_kwargs), episodes, seed, deterministic, discount, horizon, allow_import
    )
    parameter, values = ("", [None]) if vary is None else _parse_vary(vary)
    if parameter in how.env_kwargs:
        raise ValueError(f"both --vary and --env-kwargs give {parameter}")
    if not (run := run.expanduser()).is_dir():
        raise ValueError(f"there is no folder {run}")
    if vary is None and out is None and ((run / CONFIG).exists() or (run / SUMMARY).exists()):
        if warning := how.dropped(RunConfig.read(run)):
            print(f"warning: {warning}", file=sys.stderr)
        print(json.dumps(how.of(run), indent=2))
        return

    from agents.experiments.report import generalization, outputs
    from agents.experiments.report.style import earlier_styles

    if (out := out.expanduser() if out else run / "evaluations").is_file():
        raise ValueError(f"{out} is a file; --out takes a folder")
    rows = evaluate_all(run, how, parameter, values, planner_iterations)
    rows["style"] = earlier_styles(rows, [run / "report"])
    question = digest(repr([run.resolve(), replace(how, allow_import=()), parameter, values]).encode())
    name = generalization.free_name(out, question)
    with outputs.writing(out, question) as new:
        text, names = generalization.write(new, name, rows, parameter, values)
    print(text)
    print(f"Wrote {', '.join(names)} in {out}", file=sys.stderr)


def _parse_vary(text: str) -> tuple[str, list[Any]]:
    """`name=a,b,c`, or `name=[...]` with a JSON list, for values that hold commas themselves."""
    name, _, listed = text.partition("=")
    name, words = name.strip().replace("-", "_"), [word.strip() for word in listed.split(",")]
    values = parse_value(listed) if words[0].startswith("[") else [parse_value(word) for word in words]
    if not (name.isidentifier() and all(words) and isinstance(values, list) and values):
        raise ValueError(f"--vary takes a parameter and its values, such as length=5,10,20; found {text!r}")
    if len(values) > MAX_VALUES:
        raise ValueError(f"--vary has {len(values):,} values; the limit is {MAX_VALUES:,}")
    if any(value in values[:place] for place, value in enumerate(values)):
        raise ValueError(f"--vary gives a value twice, in {text!r}")
    return name, values
