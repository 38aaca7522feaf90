"""The link between a command and its runs, wherever they execute."""

import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout


@dataclass(frozen=True)
class Lifeline:
    """A scratch folder in which the command holds a lock, and each active run posts its step count.

    The system frees the lock however the command ends, so its runs stop even after SIGKILL, and on other
    machines too.
    """

    folder: Path

    def is_held(self) -> bool:
        return _is_locked(self.folder / "lock")

    @contextmanager
    def working(self, run: int) -> Iterator[None]:
        """Hold this around a run. If the process dies, its post stays and its lock is freed."""
        with FileLock(self.folder / f"{run}.lock"):
            try:
                self.post(run, 0)
                yield
            finally:
                (self.folder / f"{run}.steps").unlink(missing_ok=True)

    def is_working(self, run: int) -> bool:
        return _is_locked(self.folder / f"{run}.lock")

    def post(self, run: int, steps: int) -> None:
        (self.folder / f"{run}.steps").write_text(str(steps))

    def posted(self) -> dict[int, int]:
        steps = {}
        for path in self.folder.glob("*.steps"):
            with suppress(OSError, ValueError):  # the run is rewriting or removing its file
                steps[int(path.stem)] = int(path.read_text())
        return steps


@contextmanager
def hold_lifeline(out: Path) -> Iterator[tuple[Lifeline, Callable[[], None]]]:
    """A new lifeline under `out`, and the function that lets go of it, which asks every run to stop."""
    folder = out.absolute() / f".command-{uuid.uuid4().hex}"
    try:
        folder.mkdir(parents=True)
    except OSError as error:
        raise ValueError(f"cannot write in {out}: {error.strerror}") from error
    try:
        with FileLock(folder / "lock") as lock:
            yield Lifeline(folder), lock.release
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True
