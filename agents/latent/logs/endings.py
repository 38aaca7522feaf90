"""Whether each episode of a log terminated, or was only cut short."""

from __future__ import annotations

import numpy as np

from agents.latent.episodes import Clock
from agents.latent.logs.cells import flags
from agents.latent.logs.options import Options
from agents.latent.logs.ordering import ends
from agents.latent.logs.rows import Rows


def terminations(rows: Rows, options: Options, clock: Clock | None) -> np.ndarray:
    roles, lengths = rows.roles, np.bincount(rows.labels, rows.is_step)
    if options.independent:
        return np.ones(len(lengths), bool)
    _check_marks(rows, options)
    terminated, truncated, done = (
        np.bincount(rows.labels, flags(rows.table, role)) > 0
        for role in (roles.terminated, roles.truncated, roles.done)
    )
    if options.time_limit is not None and lengths.max() > options.time_limit:
        raise ValueError(f"an episode has {lengths.max():.0f} steps, and time_limit is {options.time_limit}")
    is_short = lengths < (options.time_limit or lengths.max())
    just_stop = is_short & ~(terminated | truncated | done)
    if clock is not None:  # an episode with few rows may have lasted as long as any
        spans = np.bincount(rows.labels, clock.durations * rows.is_step)
        just_stop &= spans <= spans.max() - clock.durations.max()
    if options.unmarked_end is None and not (roles.terminated or roles.done):
        _ask_why(just_stop, lengths)
    unmarked = just_stop & (options.unmarked_end == "terminated")
    if options.time_limit is not None:
        return (terminated | done & ~truncated | unmarked) & is_short
    if roles.terminated:
        return terminated | unmarked
    longest = ~is_short
    piled_up = longest.all() or longest.sum() > 2 * (lengths == lengths.max() - 1).sum() + 2
    if not roles.truncated and done[longest].all() and piled_up:
        limit, name = int(lengths.max()), roles.done[0]
        raise ValueError(
            f"{longest.sum():,} of {len(lengths):,} episodes are {name} after exactly {limit} steps. "
            f"If a time limit cut them short, give time_limit={limit}. "
            f"If the task itself ended there, give terminated={name!r}"
        )
    return done & ~truncated | unmarked


def _ask_why(just_stop: np.ndarray, lengths: np.ndarray) -> None:
    if just_stop[:-1].any():  # a log may well end in the middle of its last episode
        raise ValueError(
            f"{just_stop.sum():,} of {len(lengths):,} episodes stop early, and nothing says why. If the task "
            'ended there, as when a machine fails or a customer leaves, give unmarked_end="terminated". '
            'If only the record ends, give unmarked_end="truncated". If a column tells, give terminated=NAME'
        )


def _check_marks(rows: Rows, options: Options) -> None:
    """A mark stands on an episode's last step. A final status may instead stand on all of its steps."""
    marked, is_step = ends(rows.table, rows.roles), rows.is_step
    is_last_step = rows.is_last | np.roll(rows.is_last & ~is_step, -1)
    if not (early := marked & ~is_last_step).any():
        return
    n_marked, lengths = np.bincount(rows.labels, marked & is_step), np.bincount(rows.labels, is_step)
    if not ((n_marked == 0) | (n_marked == lengths)).all():
        why = "its episode has already ended; give each episode a label of its own"
        rows.check(np.roll(early, 1), why)
    if marked.all() and is_step.all() and options.independent is None:
        raise ValueError(
            "every row is marked as an ending. If each row is an episode of its own, give independent=True. "
            "If the mark is the final status of the row's episode, give independent=False"
        )
