"""Sweeps in real processes, with real signals."""

import os
import signal
from contextlib import suppress

import psutil
import pytest
from filelock import FileLock

from agents.experiments.sweeps import sweep, worker
from agents.experiments.sweeps.pools import ProcessPool
from tests.agents.experiments.helpers import (
    SWEEP,
    TIGER,
    TINY,
    contents,
    numbers,
    run_folders,
    summary,
    train,
    train_process,
    wait_for,
)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def test_a_sweep_survives_sigkill(tmp_path, unbroken):
    with train_process(f"{SWEEP} --checkpoint-seconds 0", tmp_path) as command:
        wait_for(lambda: list(tmp_path.glob("*/*/*/1/checkpoint.npz")))
        command.kill()
    finished, interrupted, _ = run_folders(tmp_path)
    before = contents(finished)
    assert finished / "summary.json" in before
    assert train(SWEEP, tmp_path) == 0
    assert contents(finished) == before
    assert summary(interrupted)["resumed_at"][0] > 0
    assert numbers(tmp_path) == unbroken


def test_a_run_is_left_to_its_holder_and_taken_over_when_the_holder_dies(tmp_path, crash_at, monkeypatch):
    crash_at(30)
    assert train(f"{TINY} --checkpoint-seconds 0", tmp_path) == 1
    (folder,) = run_folders(tmp_path)
    before, answers = contents(folder), []
    holder = FileLock(folder / ".lock", thread_local=False)
    holder.acquire()

    def execute(task):
        outcome = worker.execute(task)
        answers.append((outcome.status, contents(folder) == before))
        holder.release()
        return outcome

    monkeypatch.setattr(sweep, "execute", execute)
    assert train(TINY, tmp_path) == 0
    assert answers == [("busy", True), ("finished", False)]


def test_a_stopped_command_counts_what_another_has_finished(tmp_path, monkeypatch):
    def execute(task):
        worker.execute(task)  # as the holder would
        signal.raise_signal(signal.SIGTERM)
        return worker.RunState("busy")

    monkeypatch.setattr(sweep, "execute", execute)
    monkeypatch.setattr(sweep, "RETRY_SECONDS", 60)
    assert train(TINY, tmp_path) == 0


def test_two_commands_share_a_folder_and_jobs_change_no_number(tmp_path, unbroken):
    with train_process(f"{SWEEP} --jobs 2 --checkpoint-seconds 0", tmp_path) as other:
        wait_for(lambda: list(tmp_path.glob("*/*/*/0/checkpoint.npz")))
        assert train(SWEEP, tmp_path) == 0
        assert numbers(tmp_path) == unbroken
        assert other.wait(180) == 0
    # Had both commands entered a run, the second would have resumed from the first one's checkpoint.
    assert [summary(folder)["resumed_at"] for folder in run_folders(tmp_path)] == [[], [], []]


@pytest.mark.parametrize(
    ("send", "number", "jobs"),
    [(os.killpg, signal.SIGINT, 2), (os.kill, signal.SIGTERM, 1)],
    ids=["ctrl-c", "term"],
)
def test_a_signal_leaves_checkpoints_and_no_process(send, number, jobs, tmp_path):
    flags = f"{TIGER} --algo pasql --steps 1e12 --n-seeds 3 --jobs {jobs} --checkpoint-seconds 1e6"
    with train_process(flags, tmp_path) as command:
        wait_for(lambda: sum(p.read_text() not in ("", "0") for p in tmp_path.glob(".*/*.steps")) == jobs)
        children = command.children(recursive=True)
        send(command.pid, number)
        errors = command.communicate(timeout=180)[1]
        assert command.returncode == 128 + number
        wait_for(lambda: all(map(is_gone, children)), seconds=10)
    assert "the same command continues them" in errors
    assert "Traceback" not in errors
    assert len(list(tmp_path.rglob("checkpoint.npz"))) == jobs


def test_a_crashed_process_costs_only_its_own_call():
    with ProcessPool(2) as pool:
        crash, *others = [pool.submit(os._exit, 1), *(pool.submit(abs, -n) for n in range(5))]
        with pytest.raises(ChildProcessError, match="crashed"):
            crash.result()
        assert [future.result() for future in others] == [0, 1, 2, 3, 4]
        assert os.getpid() not in {future.result() for future in [pool.submit(os.getpid) for _ in range(4)]}


def test_a_second_signal_of_either_kind_would_end_the_process():
    with sweep.stop_on_signals() as (stop, _):
        signal.raise_signal(signal.SIGTERM)
        assert stop.is_set() and signal.getsignal(signal.SIGINT) is signal.SIG_DFL
