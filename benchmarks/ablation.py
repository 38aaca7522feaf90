"""Each addition of replay-a2c switched off in turn, on the tasks of `tasks.py`. It needs POMDP_FILES.

It prints a CSV row for each run. It serves to choose the defaults, so its seed is a tuning seed.
"""

import argparse
import time

import gymnasium as gym
import torch
from rows import print_row
from tasks import TASKS, UNTUNED, Task

from agents import evaluate
from agents.core.vec_env import make_vec_env
from agents.predictive.build import build_agent
from agents.predictive.settings import for_algorithm

ALGO = "replay-a2c"
OFF = {
    "planning": {"planning_coef": 0.0},
    "random actions": {"random_share": 0.0},
    "held actions": {"longest_repeat": 1},
    "standardized i-states": {"standardize_i_states": False},
    "centering": {"centering_rate": 0.0},
    "strong initialization": {"strong_init": False},
    "memory spans": {"memory_init": 0},
    "annealing": {"anneal": False},
}
VARIANTS = {ALGO: {}} | {f"without {name}": given for name, given in OFF.items()}


def run(task: Task, given: dict, seed: int) -> dict:
    began, settings = time.process_time(), for_algorithm(ALGO, **given)
    env = make_vec_env(task.env, settings.n_envs, seed, env_kwargs=task.env_kwargs)
    agent = build_agent(ALGO, env, settings, seed).learn(task.steps, log_interval=None)
    mean = evaluate(agent, gym.make(task.env, **task.env_kwargs), task.episodes, seed).mean
    score, seconds = (mean - task.floor) / (task.ceiling - task.floor), time.process_time() - began
    return {"return": round(mean, 4), "score": round(score, 3), "cpu_seconds": round(seconds, 1)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS), metavar="NAME")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS), metavar="NAME")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    options = parser.parse_args()
    torch.set_num_threads(1)
    runs = [(v, name, seed) for v in options.variants for name in options.tasks for seed in options.seeds]
    for index, (variant, name, seed) in enumerate(runs):
        row = {"variant": variant, "task": name, "untuned": name in UNTUNED, "seed": seed}
        print_row(row | run(TASKS[name], VARIANTS[variant], seed), header=not index)
