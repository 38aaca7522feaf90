"""Peak memory of whole train.py runs and sweeps, as a ratio to the imports alone or to one run.

Given the word `quick`, it leaves out the long runs.
"""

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


def train(flags: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        return measure(TRAIN, *flags.split(), "--out", out)


if __name__ == "__main__":
    imports = measure("-c", "import sb3_contrib")
    header()
    for algo, steps in (
        () if "quick" in sys.argv else (("replay-a2c", 1_000_000), ("reference-a2c", 10_000_000))
    ):
        peak = train(f"--env Hallway --algo {algo} --steps {steps}")
        row(f"{algo}, {steps:,} steps", peak, "MB", "import sb3_contrib", imports)
    short = "--episodes 20 --evaluations 0"
    if "quick" not in sys.argv:
        pixels = "--env minigrid:MiniGrid-MemoryS7-v0 --wrappers minigrid.wrappers:RGBImgPartialObsWrapper"
        peak = train(f"{pixels} --algo replay-ppo --steps 200000 {short}")
        row("replay-ppo on 56 × 56 pixels, 200,000 steps", peak, "MB", "import sb3_contrib", imports)
    sweep = f"--env Hallway --algo reference-a2c --steps 4000 {short} --n-seeds"
    row("a sweep of 60 short runs", train(f"{sweep} 60"), "MB", "one of them", train(f"{sweep} 1"))
    store, chain = "Shopping --env-kwargs width=20 height=20", "PASQLChain --env-kwargs length=100000"
    for name, flags in {
        "Shopping 20 × 20, replay-a2c": f"--env {store} --algo replay-a2c",
        "PASQLChain of 100,000 cells, replay-a2c": f"--env {chain} --algo replay-a2c",
        "PASQLChain of 100,000 cells, pasql": f"--env {chain} --algo pasql",
    }.items():
        row(name, train(f"{flags} --steps 800 {short}"), "MB", "import sb3_contrib", imports)
