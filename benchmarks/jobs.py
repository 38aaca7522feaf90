"""The same sweep of two runs with --jobs 1 and --jobs 2. The optional argument is the steps of a run.

Each command also pays once for loading its libraries, so longer runs give a higher ratio.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from rows import header, row

TRAIN = Path(__file__).parents[1] / "train.py"


def sweep(jobs: int, steps: str) -> tuple[float, list[dict]]:
    with tempfile.TemporaryDirectory() as out:
        flags = f"--env Shopping --algo replay-a2c --steps {steps} --n-seeds 2 --jobs {jobs}"
        start = time.perf_counter()
        subprocess.run([sys.executable, TRAIN, *flags.split(), "--out", out], capture_output=True, check=True)
        seconds = time.perf_counter() - start
        return seconds, [json.loads(path.read_text()) for path in sorted(Path(out).rglob("summary.json"))]


if __name__ == "__main__":
    steps = sys.argv[1] if len(sys.argv) > 1 else "250000"
    (serial, in_turn), (parallel, at_once) = sweep(1, steps), sweep(2, steps)
    if [run["return_mean"] for run in in_turn] != [run["return_mean"] for run in at_once]:
        sys.exit("the two sweeps gave different returns")
    header()
    total = 2 * int(steps)
    row("--jobs 2, the whole command", total / parallel, "steps/s", "--jobs 1", total / serial)
