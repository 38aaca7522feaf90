"""The one form in which the speed and memory benchmarks print: a CSV row for each figure, beside its peer."""

import csv
import sys

_writer = csv.writer(sys.stdout, lineterminator="\n")


def header() -> None:
    _writer.writerow(["measure", "value", "unit", "peer", "peer_value", "ratio"])


def row(measure: str, value: float, unit: str, peer: str = "", peer_value: float | None = None) -> None:
    beside = ["", ""] if peer_value is None else [f"{peer_value:.6g}", f"{value / peer_value:.4g}"]
    _writer.writerow([measure, f"{value:.6g}", unit, peer, *beside])
    sys.stdout.flush()
