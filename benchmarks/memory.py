"""Time and peak memory of whole train.py runs on Hallway, as a ratio to the memory of the imports alone."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRAIN = Path(__file__).parents[1] / "train.py"


def measure(*arguments: str | Path) -> tuple[float, float]:
    """Seconds, and peak megabytes on Linux."""
    began = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    _, imports = measure("-c", "import sb3_contrib")
    print(f"import sb3_contrib: {imports:.0f} MB")
    for algo, steps in (("replay-a2c", 1_000_000), ("reference-a2c", 10_000_000)):
        with tempfile.TemporaryDirectory() as out:
            seconds, peak = measure(
                TRAIN, "--env", "Hallway", "--algo", algo, "--steps", str(steps), "--out", out
            )
        print(f"{algo}, {steps:,} steps: {seconds:.0f} s, {peak:.0f} MB, {peak / imports:.1f}x", flush=True)
