"""The `bench` command."""

import sys
from pathlib import Path

from agents.analysis.benchmark.defaults import LEARNING_RATES, N_SEEDS, PARAMETERS, UPDATES


def bench(
    cell: tuple[str, ...] | None = None,
    tasks: tuple[str, ...] | None = None,
    out: Path = Path("bench"),
    n_seeds: int = N_SEEDS,
    seed: int = 0,
    updates: int = UPDATES,
    parameters: int = PARAMETERS,
    hidden_size: int | None = None,
    learning_rates: tuple[float, ...] = LEARNING_RATES,
    jobs: int = 1,
    overwrite: bool = False,
) -> None:
    """Rank memories by what they learn to predict. The same command continues after a stop.

    Args:
        cell: Built-in names or module:Class, each before its own key=value words. None: all the built-in.
        tasks: Any of Delay, Count, Shells, NBack, KeyRecall and Evidence. None: all.
        out: Where to write.
        n_seeds: Seeds for each cell and task.
        seed: The first seed.
        updates: Gradient steps, each on about 512 steps of new episodes.
        parameters: Each cell gets the width at which it has about this many, with its head.
        hidden_size: One width for all cells, in place of matched parameters.
        learning_rates: The step sizes that are tried for each cell, task and seed.
        jobs: Trials that run at once.
        overwrite: Replace files that this command did not write, or that were edited since.
    """
    from agents.analysis.benchmark import run
    from agents.experiments.profile import files
    from agents.experiments.profile.store import TrialFolder

    out = out.expanduser()
    if not overwrite:
        files.check_free(out)
    scores = run.bench(
        None if cell is None else _with_options(cell),
        tasks,
        n_seeds=n_seeds,
        seed=seed,
        updates=updates,
        parameters=parameters,
        hidden_size=hidden_size,
        learning_rates=learning_rates,
        jobs=jobs,
        store=TrialFolder(out / ".trials"),
    )
    print(files.write_profile(scores, out, overwrite))
    print(f"Wrote {', '.join(files.FILES)} in {out}", file=sys.stderr)


def _with_options(words: tuple[str, ...]) -> list[tuple[str, dict]]:
    """A name may come twice, with different options."""
    from agents.experiments.env_spec import parse_named

    starts = [index for index, word in enumerate(words) if "=" not in word or index == 0]
    groups = (words[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False))
    return [pair for group in groups for pair in parse_named(group, "--cell").items()]
