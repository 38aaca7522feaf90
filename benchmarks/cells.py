"""Training speed and peak memory on Hallway: each cell beside the LSTM, and today beside the first release.

Speed is steps for each CPU second, with default settings, on one thread. The release is taken from git.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from rows import header, row

ROOT, RELEASE, REPEATS = Path(__file__).parents[1], "32efd09", 5
AGENTS = {
    "replay-a2c": ("PredictiveA2C", {}),
    "recurrent-ppo": ("PredictivePPO", {"targets": None}),
    "recurrent-ppo, GRU": ("PredictivePPO", {"targets": None, "cell": "gru"}),
}
CELLS = {
    "LRU": {"cell": "lru"},
    "Transformer, window of 64": {"cell": "transformer", "cell_kwargs": {"window": 64}},
    "the example cell": {"cell": "examples.gated_cell:GatedCell"},
}
# For each line that it reads, it trains on and prints its speed and its peak megabytes.
WORKER = """
import json, resource, sys, time, agents
name, settings = json.loads(sys.argv[1])
agent = getattr(agents, name)("MlpLstmPolicy", "POMDP/Hallway-v0", seed=0, device="cpu", **settings)
for _ in sys.stdin:
    began = time.process_time()
    agent.learn(6000, reset_num_timesteps=False)
    speed = 6000 / (time.process_time() - began)
    print(speed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6, flush=True)
"""


def measure(*trials: tuple[Path, tuple[str, dict]]) -> list[tuple[float, float]]:
    """The trials take turns, so that a change in the machine's load falls on all of them."""
    workers = [
        subprocess.Popen(
            [sys.executable, "-c", WORKER, json.dumps(agent)],
            cwd=code,
            env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(code)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for code, agent in trials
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
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        for name, agent in AGENTS.items():
            (now, _), (then, _) = measure((ROOT, agent), (Path(folder), agent))
            row(name, now, "steps/s", "the first release", then)
    # Run second, so that no process's peak is that of compiling.
    lstm, *others = measure(*((ROOT, ("PredictiveA2C", settings)) for settings in ({}, *CELLS.values())))
    for name, (speed, peak) in zip(CELLS, others, strict=True):
        row(f"replay-a2c, {name}", speed, "steps/s", "the LSTM", lstm[0])
        row(f"replay-a2c, {name}, memory", peak, "MB", "the LSTM", lstm[1])
