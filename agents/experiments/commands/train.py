"""The `train` command."""

import sys
from collections.abc import Sequence

from agents.experiments.flags import parse_flags


def train(args: Sequence[str], prog: str) -> int:
    """Train agents: one run, or a sweep that can be stopped and continued."""
    flags = parse_flags(args, prog)

    # Loaded only now, so that --help and a mistyped flag answer at once.
    from agents.experiments.sweeps.display import print_results, run_titles
    from agents.experiments.sweeps.plan import plan
    from agents.experiments.sweeps.sweep import run_sweep, stop_on_signals

    runs, execution = plan(flags)
    with stop_on_signals() as (stop, signals):
        outcomes = run_sweep(runs, execution, stop)
    left = {folder: outcome for folder, outcome in outcomes.items() if outcome.status != "finished"}
    print_results(outcomes, run_titles(runs), execution.out)
    for folder, outcome in left.items():
        if outcome.status == "failed" or not signals:
            reason = outcome.reason or "its worker does not see the output folder and its file locks"
            print(f"failed: {folder}: {reason}", file=sys.stderr)
    if not left:
        return 0
    print(
        f"{len(left)} of {len(outcomes)} runs are unfinished; the same command continues them",
        file=sys.stderr,
    )
    return 128 + signals[0] if signals else 1
