"""Train a list of runs, and survive what happens meanwhile."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from agents.experiments.errors import explain
from agents.experiments.options import Execution
from agents.experiments.runs.config import SUMMARY
from agents.experiments.runs.locks import LOCK, check_holder
from agents.experiments.sweeps.display import SweepProgress, run_titles
from agents.experiments.sweeps.folders import PlannedRun
from agents.experiments.sweeps.lifeline import hold_lifeline
from agents.experiments.sweeps.pools import ProcessPool, alone, dask_pool
from agents.experiments.sweeps.worker import POLL_SECONDS, Assignment, RunState, check, execute

RETRY_SECONDS = 1.0


def run_sweep(runs: list[PlannedRun], execution: Execution, stop: threading.Event) -> dict[Path, RunState]:
    """Train the runs that are not finished, and tell how each one stands. Setting `stop` ends them early."""
    folders = {run.folder: run for run in runs}
    outcomes = {
        folder: RunState(
            "finished" if run.config.is_in(folder) and (folder / SUMMARY).exists() else "stopped"
        )
        for folder, run in folders.items()
    }
    todo = {folder: run for folder, run in folders.items() if outcomes[folder].status != "finished"}
    if not todo:
        return outcomes
    for folder in todo:
        check_holder(folder / LOCK)
    titles = run_titles(runs)
    jobs = min(execution.jobs, len(todo))
    with ExitStack() as stack:
        pool: Executor = stack.enter_context(ProcessPool(jobs) if jobs > 1 else ThreadPoolExecutor(1))
        _check_settings([run for run in todo.values() if not run.resumed], pool, jobs, stop)
        lifeline, let_go = stack.enter_context(hold_lifeline(execution.out))
        if execution.scheduler is not None:
            pool = stack.enter_context(dask_pool(execution.scheduler, lifeline, stop))
        if stop.is_set():
            return outcomes
        for folder, run in todo.items():
            run.config.create(folder, run.model_path)
        progress = stack.enter_context(
            SweepProgress([run.config for run in todo.values()], [titles[f] for f in todo])
        )
        tasks = [
            Assignment(i, f.absolute(), lifeline, execution.checkpoint_seconds) for i, f in enumerate(todo)
        ]
        results = _complete(tasks, pool, let_go, stop, progress)
    # Another command may have finished a run that this one had left to it, or had not reached.
    return outcomes | {
        folder: RunState("finished") if (folder / SUMMARY).exists() else results[index]
        for index, folder in enumerate(todo)
    }


@contextmanager
def stop_on_signals() -> Iterator[tuple[threading.Event, list[int]]]:
    """An event that Ctrl-C or SIGTERM sets, and the signals received. A second one ends the process."""
    stop = threading.Event()
    received: list[int] = []

    def handle(number: int, frame: object) -> None:
        for each in numbers:
            signal.signal(each, signal.SIG_DFL)
        received.append(number)
        stop.set()

    # Only the main thread can have signals, and a tuner may call `train` from others.
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield stop, received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _check_settings(runs: list[PlannedRun], pool: Executor, jobs: int, stop: threading.Event) -> None:
    """Build each distinct agent once, so that a bad setting is refused before any run starts."""
    distinct = list({run.config.settings_hash: run for run in runs}.values())
    # Every process gets a check, so that they all load their libraries at the same time.
    distinct += distinct[:1] * (jobs - len(distinct))
    problems = pool.map(
        partial(alone, check), [run.config for run in distinct], [run.model_path for run in distinct]
    )
    for run, problem in zip(distinct, problems, strict=True):
        if stop.is_set():
            return
        if problem is not None:
            raise ValueError(f"{run.config.algo} on {run.config.env_name}: {problem}")


def _complete(
    tasks: list[Assignment],
    pool: Executor,
    let_go: Callable[[], None],
    stop: threading.Event,
    progress: SweepProgress,
) -> dict[int, RunState]:
    """Execute the tasks. A run that another command has is tried again until one of the two finishes it.

    Dask blames a crash on every task that waits at that worker, so a run that never began is tried again too,
    for as long as some other run comes to an end.
    """
    outcomes, lifeline = {task.index: RunState("stopped") for task in tasks}, tasks[0].lifeline
    while tasks:
        pending = {pool.submit(alone, execute, task): task.index for task in tasks}
        bystanders = {}
        while pending:
            progress.show(lifeline.posted())
            if stop.is_set():
                let_go()
                # A cluster may have no worker left to answer for a run, even for one that has begun.
                pending = {f: i for f, i in pending.items() if lifeline.is_working(i) or not f.cancel()}
            for future in wait(pending, POLL_SECONDS, FIRST_COMPLETED).done:
                index = pending.pop(future)
                try:
                    outcome = future.result()
                except Exception as error:
                    outcome = RunState("failed", explain(error))
                    if index not in lifeline.posted():
                        bystanders[index] = outcome
                        continue
                outcomes[index] = outcome
                progress.settle(index, outcome)
        if len(bystanders) == len(tasks):
            outcomes |= bystanders
            break
        tasks = [task for task in tasks if task.index in bystanders or outcomes[task.index].status == "busy"]
        if tasks and stop.wait(RETRY_SECONDS):
            break
    progress.show({})
    return outcomes
