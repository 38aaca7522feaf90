"""How the time and memory of `pomdp-gym fit` grow with its log, on random play.

The optional arguments name the envs. By default they are CheeseMaze, and `clinic`, with sensors and context.
"""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import numpy as np
from rows import header, row
from systems import clinic, with_noise

import pomdp_gym  # noqa: F401  (registers the ids)


def write_clinic(n_rows: int, path: Path) -> None:
    system, rng = clinic(), np.random.default_rng(500)
    n_episodes = n_rows // system.steps
    log = system.log(with_noise(lambda step: 0, 0.3, len(system.actions), rng), n_episodes, rng)
    useless = {"sex": rng.choice(["f", "m"], n_episodes), "height": rng.normal(170, 9, n_episodes).round(1)}
    log.assign(**{name: values[log.episode] for name, values in useless.items()}).to_csv(path, index=False)


def write_log(name: str, n_rows: int, path: Path) -> None:
    if name == "clinic":
        return write_clinic(n_rows, path)
    env = gym.make(f"POMDP/{name}-v0")
    env.reset(seed=300)
    episode = 0
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["episode", "action", "observation", "reward", "terminated"])
        for action in env.np_random.integers(env.action_space.n, size=n_rows).tolist():
            observation, reward, terminated, truncated, _ = env.step(action)
            writer.writerow([episode, action, observation, reward, terminated])
            if terminated or truncated:
                episode += 1
                env.reset()


def measure(name: str, n_rows: int) -> tuple[float, float]:
    """CPU seconds, and peak megabytes on Linux, of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        write_log(name, n_rows, log := Path(folder, "log.csv"))
        command = [sys.executable, "-m", "agents.experiments", "fit", log, "--out", Path(folder, "fit.npz")]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"the fit of {name} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


if __name__ == "__main__":
    measure("Tiger", 1000)  # compiles
    header()
    for name in sys.argv[1:] or ["CheeseMaze", "clinic"]:
        small, large = measure(name, 100_000), measure(name, 1_000_000)
        for unit, value, peer_value in zip(("CPU seconds", "MB"), large, small, strict=True):
            row(f"{name}, 1,000,000 rows", value, unit, "100,000 rows", peer_value)
