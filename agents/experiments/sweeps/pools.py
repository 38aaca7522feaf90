"""Where runs execute: in a thread of this process, in processes of their own, or on a Dask cluster."""

import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from agents.experiments.options import ONE_THREAD
from agents.experiments.sweeps.lifeline import Lifeline

CONNECT_SECONDS = 10
IDLE_SECONDS = 30  # after which the worker of a command that was killed outright ends by itself
_ONE_RUN_AT_A_TIME = threading.Lock()


class ProcessPool(ThreadPoolExecutor):
    """Each thread hands its calls to one process of its own, so that a crash costs only that call."""

    def __init__(self, jobs: int) -> None:
        super().__init__(jobs)
        self._processes: dict[int, Any] = {}
        # loky takes the loading of torch for a leak, and replaces the process between two calls.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future:
        return super().submit(self._call, function, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait, cancel_futures=cancel_futures)
        with ThreadPoolExecutor() as closers:  # a process that has loaded torch is slow to exit
            for process in self._processes.values():
                closers.submit(process.shutdown)

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        thread = threading.get_ident()
        if thread not in self._processes:
            self._processes[thread] = ProcessPoolExecutor(
                1, timeout=IDLE_SECONDS, initializer=_start_process, env=ONE_THREAD
            )
        try:
            return self._processes[thread].submit(function, *args, **kwargs).result()
        except BrokenProcessPool as error:
            self._processes.pop(thread).shutdown()
            raise ChildProcessError(
                "its process crashed or was killed, perhaps for lack of memory"
            ) from error


def _start_process() -> None:
    warnings.filterwarnings("ignore", module="agents.core.observations")  # the command has shown these
    # A terminal and Slurm signal the whole group. The command answers, by letting go of the lifeline.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def alone(function: Callable[..., Any], *args: Any) -> Any:
    """Agents sample from torch's global generator, so the threads of one Dask worker must take turns."""
    with _ONE_RUN_AT_A_TIME:
        return function(*args)


@contextmanager
def dask_pool(address: str, lifeline: Lifeline, stop: threading.Event) -> Iterator[Executor]:
    """The cluster at `address`, once its workers have shown that they see the lifeline and its lock."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError("--scheduler needs Dask: pip install 'pomdp-gym[cluster]'") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {address}: {error}") from error
    with client:
        if not client.nthreads():
            print(f"Waiting for a worker to join {address}", file=sys.stderr)
        while not client.nthreads() and not stop.wait(0.5):
            continue
        answers = client.run(lifeline.is_held, on_error="return")
        if (
            blind := sorted(worker for worker, answer in answers.items() if answer is not True)
        ) and not stop.is_set():
            raise ValueError(
                f"{len(blind)} of {len(answers)} workers, such as {blind[0]}, do not see "
                f"{lifeline.folder.parent} and its file locks; put --out on a file system that they all share"
            )
        if any(threads > 1 for threads in client.nthreads().values()):
            print(
                "A worker trains one run at a time: start one for each core, with --nthreads 1",
                file=sys.stderr,
            )
        yield client.get_executor(pure=False)
