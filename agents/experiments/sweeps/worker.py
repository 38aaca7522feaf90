"""What a thread, a process or a Dask worker does with a run."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agents.experiments.errors import explain
from agents.experiments.runs.config import SUMMARY, RunConfig
from agents.experiments.runs.locks import try_lock
from agents.experiments.runs.results import write_error
from agents.experiments.runs.training import Stopped, check_run, train_run
from agents.experiments.sweeps.lifeline import Lifeline

POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Assignment:
    """What a worker is told. The settings come from the folder."""

    index: int
    folder: Path
    lifeline: Lifeline
    checkpoint_seconds: float


@dataclass(frozen=True)
class RunState:
    status: Literal["finished", "failed", "stopped", "busy"]
    reason: str = ""


def execute(assignment: Assignment) -> RunState:
    """Train the run unless it is finished or another process has it. A failure is returned, not raised."""
    folder = assignment.folder
    try:
        if (folder / SUMMARY).exists():
            return RunState("finished")
        if not assignment.lifeline.is_held():
            return RunState("stopped")
        if (lock := try_lock(folder)) is None:
            return RunState("busy")
        try:
            if not (folder / SUMMARY).exists():
                _train(assignment)
        finally:
            lock.release()
        return RunState("finished")
    except Stopped:
        return RunState("stopped")
    except (Exception, SystemExit) as error:
        write_error(folder, error)
        return RunState("failed", explain(error))


def check(config: RunConfig, model_path: Path | None) -> str | None:
    """Why this run cannot work, if building its agent shows a reason."""
    try:
        check_run(config, model_path)
    except (Exception, SystemExit) as error:
        return explain(error)
    return None


def _train(assignment: Assignment) -> None:
    lifeline, next_poll = assignment.lifeline, 0.0

    def should_stop(steps: int) -> bool:
        nonlocal next_poll
        if time.monotonic() < next_poll:
            return False
        next_poll = time.monotonic() + POLL_SECONDS
        if held := lifeline.is_held():
            lifeline.post(assignment.index, steps)
        return not held

    with lifeline.working(assignment.index):
        train_run(assignment.folder, assignment.checkpoint_seconds, should_stop)
