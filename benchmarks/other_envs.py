"""Return and training time on two POPGym tasks, beside sb3-contrib's RecurrentPPO, on one thread.

Our agents run through train.py with default flags. RecurrentPPO gets a 64-unit LSTM like ours, 8 envs, and
a step size, batch and λ for short runs, in place of its defaults. Prints a CSV row for each run.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from sb3_contrib import RecurrentPPO

from agents import evaluate
from agents.vec_env import make_vec_env

TASKS = ("popgym:popgym-RepeatPreviousEasy-v0", "popgym:popgym-PositionOnlyCartPoleEasy-v0")
STEPS, EPISODES, SEEDS = 100_000, 100, (100, 101)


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
    agent = RecurrentPPO(
        "MlpLstmPolicy",
        make_vec_env(task, 8),
        learning_rate=lambda remaining: 0.005 * remaining,
        n_steps=50,
        batch_size=400,
        n_epochs=4,
        gae_lambda=0.8,
        policy_kwargs={"lstm_hidden_size": 64, "net_arch": [64]},
        device="cpu",
        seed=seed,
    )
    began = time.perf_counter()
    result = evaluate(agent.learn(STEPS), make_vec_env(task, 25), EPISODES, seed)
    return result.mean, time.perf_counter() - began


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("task,agent,seed,return,seconds")
    for task in TASKS:
        for algo in ("replay-a2c", "recurrent-ppo", "RecurrentPPO"):
            for seed in SEEDS:
                mean, seconds = stock(task, seed) if algo == "RecurrentPPO" else ours(task, algo, seed)
                print(f"{task.partition('-')[2]},{algo},{seed},{mean:.3f},{seconds:.0f}", flush=True)
