"""The `inspect` command."""

from dataclasses import replace
from pathlib import Path


def inspect(
    run: Path,
    /,
    out: Path | None = None,
    steps: int = 20,
    nodes: int = 12,
    seed: int = 0,
    planner_iterations: int = 25,
    env_kwargs: tuple[str, ...] = (),
    allow_import: tuple[str, ...] = (),
    overwrite: bool = False,
) -> None:
    """Draw what a run's agent remembers: an episode, a small controller, and where its return is lost.

    Args:
        run: The run's folder, OUT/env/algo/settings-hash/seed.
        out: Where to write. None: RUN/inspect.
        steps: The most steps of the episode to show.
        nodes: The most nodes that the controller may have.
        seed: The seed of the episodes. Another seed shows another episode.
        planner_iterations: The planner's effort for the diagnosis. 0: no diagnosis.
        env_kwargs: The env's parameters to change, such as `length=10`.
        allow_import: Modules that the run may import, though no installed package has them.
        overwrite: Also replace files that this command did not write, or that changed since.
    """
    from agents.analysis.inspection import pictures
    from agents.experiments.env_spec import parse_env_kwargs
    from agents.experiments.report import outputs
    from agents.experiments.report.labels import run_labels
    from agents.experiments.runs.config import RunConfig
    from agents.experiments.runs.loading import load_run

    pictures.check_options(steps, nodes, seed, planner_iterations)
    run, changes = run.expanduser(), parse_env_kwargs(env_kwargs)
    out = (out or run / "inspect").expanduser()
    if not overwrite:
        outputs.check_free(
            out, ("episode.png", "controller.dot", "controller.png", "diagnosis.json", "diagnosis.png")
        )
    agent, env = load_run(run, None, changes, allow_import, single_env=True)
    config = RunConfig.read(run)
    ((env_label, method),) = run_labels([replace(config, env_kwargs=config.env_kwargs | changes)])
    with outputs.writing(out, overwrite=overwrite) as new:
        files, notes = pictures.inspect(
            agent,
            env,
            new,
            steps=steps,
            nodes=nodes,
            seed=seed,
            planner_iterations=planner_iterations,
            horizon=config.protocol.get("horizon"),
            title=f"{env_label}, {method}, seed {config.seed}",
        )
    print(*notes, sep="\n")
    print(f"Wrote {', '.join(file.name for file in files)} in {out}")
