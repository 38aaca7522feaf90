"""Peak memory of whole train.py runs on Hallway, as a ratio to the memory of the imports alone."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rows import header, row

TRAIN = Path(__file__).parents[1] / "train.py"


def measure(*arguments: str | Path) -> float:
    """Peak megabytes on Linux."""
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return usage.ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    imports = measure("-c", "import sb3_contrib")
    header()
    for algo, steps in (("replay-a2c", 1_000_000), ("reference-a2c", 10_000_000)):
        with tempfile.TemporaryDirectory() as out:
            peak = measure(TRAIN, "--env", "Hallway", "--algo", algo, "--steps", str(steps), "--out", out)
        row(f"{algo}, {steps:,} steps", peak, "MB", "import sb3_contrib", imports)
