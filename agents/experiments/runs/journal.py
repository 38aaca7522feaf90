"""A run's metrics, as progress.csv and as TensorBoard events."""

import csv
import io
import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from agents.experiments.runs.config import PROGRESS, RunConfig
from agents.experiments.storage import write_text

Row = dict[str, float]
EVENTS = "events.out.tfevents.*"
FLUSH_SECONDS = 2.0
FLUSH_SHARE = 0.02  # of the time, at most, however many rows there are
_MUST_BE_FINITE = re.compile(r"loss|return|ep_rew", re.IGNORECASE)


class Journal:
    """The rows logged so far. Both files are views of them, so a resumed run shows each step once."""

    def __init__(self, folder: Path, config: RunConfig, rows: list[Row]) -> None:
        self.rows = rows
        self._folder = folder
        self._flushed, self._next_flush = 0, time.monotonic() + FLUSH_SECONDS
        for stale in folder.glob(EVENTS):
            stale.unlink()
        self._events = EventFileWriter(str(folder))
        # Seeds share a trial id, so the HParams view shows them as one row, with their mean.
        trial = config.folder.parent.as_posix()
        self._events.add_event(Event(summary=hparams_pb(_hparams(config), trial_id=trial)))

    def add(self, steps: int, seconds: float, metrics: Mapping[str, Any]) -> None:
        self.rows.append({**checked_metrics(metrics), "steps": steps, "seconds": seconds})
        if time.monotonic() >= self._next_flush:
            self.flush()

    def flush(self) -> None:
        began, table = time.monotonic(), io.StringIO()
        metrics = sorted({name for row in self.rows for name in row} - {"steps", "seconds"})
        writer = csv.DictWriter(table, ["steps", "seconds", *metrics], lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        write_text(self._folder / PROGRESS, table.getvalue())
        for row in self.rows[self._flushed :]:
            self._events.add_event(_event(row, start=time.time() - self.rows[-1]["seconds"]))
        self._events.flush()
        self._flushed = len(self.rows)
        self._next_flush = began + max(FLUSH_SECONDS, (time.monotonic() - began) / FLUSH_SHARE)

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._events.close()


def checked_metrics(metrics: Mapping[str, Any]) -> Row:
    """The metrics that are finite numbers. A loss or a return that is not finite fails the run.

    Any other metric may be undefined, as the explained variance of a constant return is.
    """
    numbers = {}
    for name, value in metrics.items():
        with suppress(TypeError, ValueError, RuntimeError):  # SB3's log may hold text, arrays and figures
            numbers[name] = float(value)
    for name, value in numbers.items():
        if not math.isfinite(value) and _MUST_BE_FINITE.search(name):
            raise FloatingPointError(f"{name} is {value}")
    return {name: value for name, value in numbers.items() if math.isfinite(value)}


def _event(row: Row, start: float) -> Event:
    values = [Summary.Value(tag=k, simple_value=v) for k, v in row.items() if k not in ("steps", "seconds")]
    return Event(wall_time=start + row["seconds"], step=int(row["steps"]), summary=Summary(value=values))


def _hparams(config: RunConfig) -> dict[str, Any]:
    """TensorBoard can sort and filter only a column of one type.

    So None is an empty cell, and a setting without a declared type has a second column for all but numbers.
    """
    columns: dict[str, Any] = {}
    for name, value in config.all_settings().items():
        if value is None:
            continue
        text = value if isinstance(value, str) else json.dumps(value)
        if type(value) in (int, float):
            columns[name] = value
        elif "." in name or config.recorded:
            columns[f"{name} (text)"] = text
        else:
            columns[name] = value if isinstance(value, bool) else text
    return columns | {"env": config.env_name, "algo": config.algo}
