"""The one form in which the benchmarks print: CSV rows that say which version and processor measured them."""

import csv
import sys
from importlib.metadata import version

from llvmlite.binding import get_host_cpu_name

MEASURED_WITH = {"version": version("pomdp-gym"), "processor": get_host_cpu_name()}
_writer = csv.writer(sys.stdout, lineterminator="\n")


def print_row(row: dict, header: bool) -> None:
    row = row | MEASURED_WITH
    _writer.writerows([row, row.values()] if header else [row.values()])
    sys.stdout.flush()


def header() -> None:
    """Of the speed and memory benchmarks, which have a row for each figure, beside its peer."""
    _writer.writerow(["measure", "value", "unit", "peer", "peer_value", "ratio", *MEASURED_WITH])


def row(measure: str, value: float, unit: str, peer: str = "", peer_value: float | None = None) -> None:
    beside = ["", ""] if peer_value is None else [f"{peer_value:.6g}", f"{value / peer_value:.4g}"]
    _writer.writerow([measure, f"{value:.6g}", unit, peer, *beside, *MEASURED_WITH.values()])
    sys.stdout.flush()
