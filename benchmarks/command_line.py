"""How long train.py takes to answer --help and a mistyped flag, beside a bare Python."""

import subprocess
import sys
import time
from pathlib import Path

from rows import header, row

TRAIN = Path(__file__).parents[1] / "train.py"


def best_seconds(*words: str | Path, status: int = 0) -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
        times.append(time.perf_counter() - start)
        if done.returncode != status:
            sys.exit(done.stderr)
    return min(times)


if __name__ == "__main__":
    peer = best_seconds("-c", "import numpy")
    header()
    for flags, status in ((["--help"], 0), (["--env", "Shopping", "--stesp", "5"], 2)):
        seconds = best_seconds(TRAIN, *flags, status=status)
        row(f"train.py {' '.join(flags)}", seconds, "s", "import numpy", peer)
