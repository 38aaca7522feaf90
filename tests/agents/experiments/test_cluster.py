"""Sweeps on a real Dask scheduler and real workers, all bound to the loopback address."""

import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from agents.experiments.sweeps import pools
from agents.experiments.sweeps.lifeline import Lifeline
from tests.agents.experiments.helpers import (
    SWEEP,
    TINY,
    numbers,
    process,
    run_folders,
    summary,
    train,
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
        worker = [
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
        workers = [stack.enter_context(process(*worker)) for _ in range(2)]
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


def test_a_missing_scheduler_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pools, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert train(f"{TINY} --scheduler {address}", tmp_path) == 2
    assert f"no Dask scheduler answers at {address}" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
