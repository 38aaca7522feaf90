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
        if not (self.folder / "lock").exists():
            return False
        try:
            with FileLock(self.folder / "lock", blocking=False):
                return False
        except Timeout:
            return True

    def post(self, run: int, steps: int) -> None:
        (self.folder / f"{run}.steps").write_text(str(steps))

    def withdraw(self, run: int) -> None:
        (self.folder / f"{run}.steps").unlink(missing_ok=True)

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
