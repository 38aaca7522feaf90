"""How figures look, and which color and marker each method keeps."""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from agents.experiments.report.csv_files import read_csv
from agents.experiments.report.results import RUNS
from agents.experiments.storage import replacing

# Okabe and Ito's colors without the yellow that is faint on white, then five darker ones.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
COLORS += ["#882255", "#999933", "#332288", "#9467FF", "#8C510A"]
MARKERS = "os^DvPX<>*h"  # they repeat the distinction in gray, and extend it past the colors
# The usual methods look the same in every report.
_USUAL = ["replay-a2c", "recurrent-a2c", "belief-a2c", "reference-a2c", "pasql", "replay-ppo", "latent"]
_USUAL += ["recurrent-ppo", "window-a2c", "belief-ppo", "reference-ppo", "window-ppo"]
RC: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.labelspacing": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "pdf.fonttype": 42,  # publishers refuse the default Type 3 fonts
    "text.parse_math": False,
    "text.usetex": False,
}


def look(style: int) -> dict[str, Any]:
    return {"color": COLORS[style % len(COLORS)], "marker": MARKERS[style % len(MARKERS)], "markersize": 4}


def assign_styles(runs: pd.DataFrame) -> dict[str, int]:
    """A number for each method. One that its rows hold in `style` is kept, and the rest go by name."""
    styles: dict[str, int] = {}
    named = runs[runs.method != ""]
    for method, style in named.groupby("method")["style"].min().dropna().items():
        if int(style) not in styles.values():
            styles[method] = int(style)
    for method in sorted(set(named.method) - styles.keys(), key=lambda name: (name not in _USUAL, name)):
        first = _USUAL.index(method) if method in _USUAL else zlib.crc32(method.encode())
        by_preference = [(first + step) % len(COLORS) for step in range(len(COLORS))]
        by_preference += range(len(COLORS), len(COLORS) + len(styles) + 1)
        taken = set(styles.values())
        styles[method] = next(style for style in by_preference if style not in taken)
    return styles


def earlier_styles(runs: pd.DataFrame, reports: list[Path]) -> pd.Series:
    """Each run's style in the first of these reports. It goes by folder: a new method can change labels."""
    for report in reports:
        with suppress(OSError, ValueError):
            earlier = read_csv(report / RUNS, {"folder": str, "style": int}, ["folder", "style"])
            return runs.folder.map(earlier.groupby("folder")["style"].min())
    return runs["style"]


def add_legend(figure: Figure, entries: Sequence[tuple[str, Artist]], grow: bool) -> None:
    """A legend under the panels, with as many columns as fit. With `grow`, the figure gains its height."""
    width, height = figure.get_size_inches()
    for columns in range(min(len(entries), 6), 0, -1):
        handles, blanks = [artist for _, artist in entries], [" "] * len(entries)
        legend = figure.legend(handles, blanks, loc="outside lower center", ncols=columns)
        for text, (label, _) in zip(legend.get_texts(), entries, strict=True):
            text.set_text(label)  # given to `legend`, a label that starts with "_" would be dropped
        extent = legend.get_window_extent()
        if columns == 1 or extent.width <= width * figure.dpi:
            break
        legend.remove()
    if grow:
        figure.set_size_inches(max(width, extent.width / figure.dpi), height + extent.height / figure.dpi)


def save(figure: Figure, out: Path, name: str) -> list[str]:
    """Write a PNG and a PDF, and return their names."""
    with replacing(out / f"{name}.png") as path:
        figure.savefig(path, dpi=200)
    figure.set_layout_engine("none")  # the layout is done, and is a third of the time
    with replacing(out / f"{name}.pdf") as path:
        figure.savefig(path, metadata={"CreationDate": None})
    return [f"{name}.png", f"{name}.pdf"]
