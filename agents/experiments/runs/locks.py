"""The lock that lets one process at a time write a run."""

import socket
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

LOCK = ".lock"


def try_lock(folder: Path) -> BaseFileLock | None:
    """The run's lock, acquired, or None while another process has it."""
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        check_holder(folder / LOCK)
        return None
    return lock


def check_holder(path: Path) -> None:
    """Without flock, a lock is a file that names a process and its host. No other host can check on it."""
    with suppress(OSError):
        _, host, *_ = [*path.read_text("utf-8", "replace").splitlines(), "", ""]
        if host and host != socket.gethostname() and _lacks_flock(path):
            raise ValueError(
                f"{path} names the host {host}, and this file system has no flock, so nothing shows whether "
                "that process lives; if it has ended, delete the file"
            )


def _lacks_flock(path: Path) -> bool:
    import fcntl  # on Windows a held lock cannot be read, so this is not reached

    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_UN)
        except OSError:
            return True
    return False
