"""Training speed and peak memory on Hallway: each cell beside the LSTM.

Speed is steps for each CPU second, with default settings, on one thread.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

from rows import header, row

ROOT, REPEATS = Path(__file__).parents[1], 5
CELLS = {
    "LRU": {"cell": "lru"},
    "Transformer, window of 64": {"cell": "transformer", "cell_kwargs": {"window": 64}},
    "the example cell": {"cell": "examples.gated_cell:GatedCell"},
}
# For each line that it reads, it trains on and prints its speed and its peak megabytes.
WORKER = """
import json, resource, sys, time, agents
settings = json.loads(sys.argv[1])
agent = agents.PredictiveA2C("MlpLstmPolicy", "POMDP/Hallway-v0", seed=0, device="cpu", **settings)
for _ in sys.stdin:
    began = time.process_time()
    agent.learn(6000, reset_num_timesteps=False)
    speed = 6000 / (time.process_time() - began)
    print(speed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6, flush=True)
"""


def measure(*trials: dict) -> list[tuple[float, float]]:
    """The trials take turns, so that a change in the machine's load falls on all of them."""
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, json.dumps(settings)],
            cwd=ROOT,
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for settings in trials
    ]
    rounds = [[] for _ in workers]
    for _ in range(1 + REPEATS):
        for worker, found in zip(workers, rounds, strict=True):
            print(file=worker.stdin, flush=True)
            found.append([float(word) for word in worker.stdout.readline().split()])
    for worker in workers:
        worker.communicate()
    return [(median(speed for speed, _ in found[1:]), found[-1][1]) for found in rounds]  # the first compiles


if __name__ == "__main__":
    header()
    measure({}, *CELLS.values())  # so that no measured peak is that of compiling
    lstm, *others = measure({}, *CELLS.values())
    for name, (speed, peak) in zip(CELLS, others, strict=True):
        row(f"replay-a2c, {name}", speed, "steps/s", "the LSTM", lstm[0])
        row(f"replay-a2c, {name}, memory", peak, "MB", "the LSTM", lstm[1])
