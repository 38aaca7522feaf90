"""Writing a profile's files, and never over anyone else's."""

from os import PathLike
from pathlib import Path

import pandas as pd

from agents.experiments.profile.figure import write_figure
from agents.experiments.profile.tables import tables
from agents.experiments.report import outputs
from agents.experiments.report.csv_files import write_csv
from agents.experiments.storage import write_text

FILES = ["scores.csv", "costs.csv", "table.md", "table.tex", "profile.png", "profile.pdf"]
COSTS = ["learning_rate", "hidden_size", "parameters", "state_size", "steps_per_second"]
PURPOSE = "bench"


def write_profile(scores: pd.DataFrame, out: str | PathLike[str], overwrite: bool = False) -> str:
    """Write the figure, the tables and the CSV files of what `bench` returned, and return the tables."""
    out = Path(out).expanduser()
    if not overwrite:
        check_free(out)
    found = tables(scores)
    text = "\n".join(table.markdown() for table in found)
    with outputs.writing(out, PURPOSE, overwrite) as new:
        write_csv(new / "scores.csv", scores.drop(columns=COSTS), "%.6f")
        write_csv(new / "costs.csv", scores[["cell", "task", "seed", *COSTS]].drop_duplicates())
        write_text(new / "table.md", text)
        write_text(new / "table.tex", "\n".join(table.latex() for table in found))
        write_figure(scores, new)
    return text


def check_free(out: Path) -> None:
    if taken := outputs.in_the_way(out, FILES, PURPOSE):
        raise ValueError(
            f"{out} holds {', '.join(taken)}, which bench did not write or which changed since; "
            "give another --out, or --overwrite"
        )
