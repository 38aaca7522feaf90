"""Copies CSV files into a folder of results/, with the version and the processor that measured them."""

import sys
from pathlib import Path

import pandas as pd
from rows import MEASURED_WITH

if __name__ == "__main__":
    *files, folder = map(Path, sys.argv[1:])
    for file in files:
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
        table.assign(**MEASURED_WITH).to_csv(folder / file.name, index=False)
