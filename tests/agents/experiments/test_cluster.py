"""Sweeps on a real Dask scheduler and real workers, all bound to the loopback address."""

import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest

from agents.experiments.sweeps import pools, sweep, worker
from agents.experiments.sweeps.lifeline import Lifeline
from tests.agents.experiments.helpers import (
    SWEEP,
    TINY,
    numbers,
    process,
    run_folders,
    summary,
    train,
    train_process,
    wait_for,
)

distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The scheduler's address, and the processes of its two workers."""
    scratch = tmp_path_factory.mktemp("dask")
    contact = scratch / "scheduler.json"
    with ExitStack() as stack:
        stack.enter_context(
            process("-m", "dask", "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", contact)
        )
        address = json.loads(wait_for(lambda: contact.exists() and contact.read_text()))["address"]
        command = [
            "-m",
            "dask",
            "worker",
            address,
            *LOOPBACK,
            "--nthreads",
            1,
            "--no-nanny",
            "--local-directory",
            scratch,
        ]
        workers = [stack.enter_context(process(*command)) for _ in range(2)]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=180)
        yield address, workers


def test_workers_that_do_not_see_the_folder_are_refused(cluster, tmp_path):
    elsewhere = Lifeline(tmp_path / "not mounted" / ".command")
    with (
        pytest.raises(ValueError, match=r"workers, such as tcp://127.0.0.1:\d+, do not see .*not mounted"),
        pools.dask_pool(cluster[0], elsewhere, threading.Event()),
    ):
        pass


def test_a_sweep_survives_the_death_of_a_worker(cluster, tmp_path, unbroken):
    address, (victim, _) = cluster

    sweep_ended = threading.Event()

    def kill_in_mid_run():
        victim.suspend()  # so that it cannot finish its run between the look and the kill
        held = {file.path for file in victim.open_files()}
        if any(str(path.with_name(".lock")) in held for path in tmp_path.glob("*/*/*/*/checkpoint.npz")):
            victim.kill()
            return True
        victim.resume()
        return sweep_ended.wait(0.05)

    with ThreadPoolExecutor() as background:
        background.submit(wait_for, kill_in_mid_run)
        status = train(f"{SWEEP} --scheduler {address} --checkpoint-seconds 0", tmp_path)
        sweep_ended.set()
    assert (status, victim.wait(10)) == (0, -signal.SIGKILL)
    assert sum(len(summary(folder)["resumed_at"]) for folder in run_folders(tmp_path)) == 1
    assert numbers(tmp_path) == unbroken


def test_sigterm_ends_the_command_after_the_last_worker_has_died(cluster, tmp_path):
    address, workers = cluster
    flags = f"{TINY} --scheduler {address}".replace("--steps 60", "--steps 1e9")
    with train_process(flags, tmp_path) as command:
        wait_for(lambda: list(tmp_path.glob(".command-*/0.steps")))
        for each in workers:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        command.terminate()
        assert command.wait(30) == 128 + signal.SIGTERM


def test_a_missing_scheduler_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pools, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert train(f"{TINY} --scheduler {address}", tmp_path) == 2
    assert f"no Dask scheduler answers at {address}" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("begins", "finished"), [(True, ["1", "2"]), (False, [])])
def test_a_crash_fails_no_run_that_only_waited(begins, finished, tmp_path, monkeypatch):
    """The stand-in answers as a scheduler does whose workers keep dying of run 0, with all three queued."""
    calls = []

    def execute(task):
        calls.append(task.index)
        if begins and task.index == 0:
            task.lifeline.post(0, 0)
        if len(calls) <= 3:
            raise ChildProcessError("its worker died")
        return worker.execute(task)

    monkeypatch.setattr(sweep, "execute", execute)
    assert train(f"{TINY} --n-seeds 3", tmp_path) == 1
    assert [f.name for f in run_folders(tmp_path) if (f / "summary.json").exists()] == finished
