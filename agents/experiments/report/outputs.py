"""A folder of tables and figures. A file in it is replaced only if we wrote it and nobody has changed it."""

import csv
import io
import shutil
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from agents.core.storage import PARTIAL
from agents.experiments.report.results import RUNS
from agents.experiments.report.upgrade import unlisted_report_files
from agents.experiments.runs.config import digest
from agents.experiments.storage import read_json, write_json

LIST = ".written.json"  # each file's digest, and what it was written for


def in_the_way(out: Path, names: Collection[str], purpose: str = "") -> list[str]:
    """Those of these files that exist, and are not as we wrote them for this purpose."""
    written = _written(out)
    present = (name for name in names if (out / name).exists())
    return [name for name in present if written.get(name) != _entry(out / name, purpose)]


def check_free(out: Path, names: Collection[str]) -> None:
    if taken := [name for name in in_the_way(out, names) if name not in _unlisted(out)]:
        hint = "; to draw from an edited runs.csv, report on its own folder" if RUNS in taken else ""
        raise ValueError(
            f"{out} holds {', '.join(taken)}, which this command did not write or which changed since; "
            f"give another --out, or --overwrite{hint}"
        )


@contextmanager
def writing(out: Path, purpose: str = "", overwrite: bool = False) -> Iterator[Path]:
    """A folder to write in. Its files move to `out` together, once all of them are whole."""
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=PARTIAL, dir=out) as scratch:
        yield (new := Path(scratch))
        entries = {path.name: _entry(path, purpose) for path in sorted(new.iterdir())}
        if not overwrite:
            taken = in_the_way(out, entries, purpose)
            differing = [name for name in taken if _entry(out / name, purpose) != entries[name]]
            check_free(out, differing)
            _keep_copies(out, differing)
        for name in entries:
            (new / name).replace(out / name)
        write_json(out / LIST, {"files": _written(out) | entries})


def _unlisted(out: Path) -> list[str]:
    return [name for name in unlisted_report_files(out) if name not in _written(out)]


def _keep_copies(out: Path, names: list[str]) -> None:
    if names:
        kept = mkdtemp(prefix="earlier-", dir=out)
        for name in names:
            shutil.copy2(out / name, kept)
        warnings.warn(f"nothing tells whether the earlier report was edited; {kept} keeps it", stacklevel=1)


def _written(out: Path) -> dict[str, list[str]]:
    with suppress(OSError, ValueError, KeyError, TypeError):  # without the list, nothing counts as ours
        return dict(read_json(out / LIST)["files"])
    return {}


def _entry(path: Path, purpose: str) -> list[str]:
    """Git may change line ends, and the next report carries on the styles of runs.csv, so neither counts."""
    content = path.read_bytes().replace(b"\r\n", b"\n")
    if path.name == RUNS:
        with suppress(ValueError, csv.Error):
            rows = csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
            content = repr([row | {"style": None} for row in rows]).encode()
    return [digest(content), purpose]
