"""A run's metrics, as progress.csv and as TensorBoard events."""

import csv
import io
import json
import time
import uuid
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from agents.experiments.runs.config import PROGRESS, RunConfig
from agents.experiments.storage import write_text

Row = dict[str, float]
FLUSH_SECONDS = 2.0


class Journal:
    """The rows logged so far. Both files are views of them, so a resumed run shows each step once."""

    def __init__(self, folder: Path, config: RunConfig, rows: list[Row]) -> None:
        self.rows = rows
        self._folder = folder
        self._flushed, self._last_flush = 0, time.monotonic()
        for stale in folder.glob("events.out.tfevents.*"):
            stale.unlink()
        self._events = folder / f"events.out.tfevents.{int(time.time())}.{uuid.uuid4().hex[:8]}"
        # Seeds share a trial id, so the HParams view shows them as one row, with their mean.
        settings = hparams_pb(_hparams(config), trial_id=config.folder.parent.as_posix())
        self._append([Event(file_version="brain.Event:2", wall_time=time.time()), Event(summary=settings)])

    def add(self, row: Row) -> None:
        self.rows.append(row)
        if time.monotonic() - self._last_flush >= FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        table = io.StringIO()
        metrics = sorted({name for row in self.rows for name in row} - {"steps", "seconds"})
        writer = csv.DictWriter(table, ["steps", "seconds", *metrics], lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        write_text(self._folder / PROGRESS, table.getvalue())
        start = time.time() - self.rows[-1]["seconds"]
        self._append([_event(row, start) for row in self.rows[self._flushed :]])
        self._flushed, self._last_flush = len(self.rows), time.monotonic()

    def _append(self, events: list[Event]) -> None:
        # TensorBoard follows a growing file, and skips a record that was cut short.
        with self._events.open("ab") as file:
            for event in events:
                RecordWriter(file).write(event.SerializeToString())


def _event(row: Row, start: float) -> Event:
    values = [Summary.Value(tag=k, simple_value=v) for k, v in row.items() if k not in ("steps", "seconds")]
    return Event(wall_time=start + row["seconds"], step=int(row["steps"]), summary=Summary(value=values))


def _hparams(config: RunConfig) -> dict[str, Any]:
    return {
        name: value if isinstance(value, bool | int | float | str) else json.dumps(value)
        for name, value in {"env": config.env_name, "algo": config.algo, **config.all_settings()}.items()
    }
