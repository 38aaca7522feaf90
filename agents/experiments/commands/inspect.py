"""The `inspect` command."""

from pathlib import Path

MAX_STEPS = 200


def inspect(
    run: Path,
    /,
    out: Path | None = None,
    steps: int = 20,
    nodes: int = 12,
    seed: int = 0,
    env_kwargs: tuple[str, ...] = (),
    allow_import: tuple[str, ...] = (),
) -> None:
    """Draw what a run's agent remembers: one episode over time, and the agent as a small controller.

    Args:
        run: The run's folder, OUT/env/algo/settings-hash/seed.
        out: Where to write. None: RUN/inspect.
        steps: The most steps of the episode to show.
        nodes: The most nodes that the controller may have.
        seed: The seed of the episodes. Another seed shows another episode.
        env_kwargs: The env's parameters to change, such as `length=10`.
        allow_import: Modules that the run may import, though no installed package has them.
    """
    from agents.experiments.env_spec import parse_env_kwargs
    from agents.experiments.inspection.diagram import MAX_DRAWN_NODES
    from agents.experiments.inspection.episode import write_episode
    from agents.experiments.inspection.imitation import write_controller
    from agents.experiments.inspection.subject import open_subject
    from pomdp_gym._checks import whole_number

    whole_number("steps", steps, most=MAX_STEPS)
    whole_number("nodes", nodes, most=MAX_DRAWN_NODES)
    whole_number("seed", seed, least=0)
    subject = open_subject(run := run.expanduser(), parse_env_kwargs(env_kwargs), allow_import, seed)
    (out := out.expanduser() if out else run / "inspect").mkdir(parents=True, exist_ok=True)
    episode_files, episode_notes = write_episode(out, subject, steps)
    controller_files, controller_notes = write_controller(out, subject, nodes)
    print(*episode_notes, *controller_notes, sep="\n")
    print(f"Wrote {', '.join(episode_files + controller_files)} in {out}")
