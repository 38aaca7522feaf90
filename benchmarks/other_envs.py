"""Return and training time on two POPGym tasks, beside sb3-contrib's RecurrentPPO, on one thread.

Our agents run through train.py with default flags, and RecurrentPPO on 8 envs. Prints a CSV row for each run.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from stock_ppo import recurrent_ppo

from agents import evaluate
from agents.vec_env import make_vec_env

TASKS = ("popgym:popgym-RepeatPreviousEasy-v0", "popgym:popgym-PositionOnlyCartPoleEasy-v0")
STEPS, EPISODES, SEEDS = 100_000, 100, (200, 201)


def ours(task: str, algo: str, seed: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as out:
        flags = (
            f"--env {task} --algo {algo} --seed {seed} --steps {STEPS} --episodes {EPISODES} --evaluations 1"
        )
        train = Path(__file__).parents[1] / "train.py"
        subprocess.run([sys.executable, train, *flags.split(), "--out", out], check=True, capture_output=True)
        summary = json.loads(next(Path(out).rglob("summary.json")).read_text())
    return summary["return_mean"], summary["seconds"]


def stock(task: str, seed: int) -> tuple[float, float]:
    agent = recurrent_ppo(make_vec_env(task, 8), seed)
    began = time.perf_counter()
    result = evaluate(agent.learn(STEPS), make_vec_env(task, 25), EPISODES, seed)
    return result.mean, time.perf_counter() - began


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("env,method,seed,return_mean,seconds")
    for task in TASKS:
        for algo in ("replay-a2c", "replay-ppo", "recurrent-ppo", "RecurrentPPO"):
            for seed in SEEDS:
                mean, seconds = stock(task, seed) if algo == "RecurrentPPO" else ours(task, algo, seed)
                print(f"{task.partition('-')[2]},{algo},{seed},{mean:.3f},{seconds:.0f}", flush=True)
