"""Milliseconds for one action of an exported policy on Hallway, beside `predict`."""

import runpy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
from rows import header, row

from agents import PASQL, LatentAgent, RecurrentA2C, export
from agents.memory import CELLS
from agents.planning import solve

STEPS, REPEATS = 300, 9


def milliseconds(play: Callable[[], object]) -> float:
    """For a step of the fastest of several episodes."""
    times = []
    for _ in range(REPEATS):
        began = time.process_time()
        play()
        times.append(time.process_time() - began)
    return 1000 * min(times) / STEPS


def measure(name: str, agent: Any, first: int, observations: list[int], path: Path) -> None:
    export(agent, path, overwrite=True)
    policy = runpy.run_path(str(path))["Policy"]()

    def play_file() -> None:
        policy.start(first)
        for observation in observations:
            policy.step(0, observation, 0.0)

    def play_agent() -> None:
        _, state = agent.predict(first)
        for observation in observations:
            agent.predict(observation, state._replace(actions=0) if hasattr(state, "actions") else state)

    row(f"exported action, {name}", milliseconds(play_file), "ms", "predict", milliseconds(play_agent))


def main() -> None:
    torch.set_num_threads(1)
    header()
    env = gym.make("pomdp_gym:POMDP/Hallway-v0")
    agents = {cell: RecurrentA2C("MlpLstmPolicy", env.spec.id, seed=100, cell=cell) for cell in CELLS}
    agents["plan"] = solve(env.unwrapped.model, iterations=10)
    agents["latent"] = LatentAgent(env, seed=100).learn(10_000)
    agents["pasql"] = PASQL(env, seed=100).learn(10_000)
    first, _ = env.reset(seed=100)
    observations = [env.unwrapped.step(0)[0] for _ in range(STEPS)]  # action 0 stays in place
    with tempfile.TemporaryDirectory() as folder:
        for name, agent in agents.items():
            measure(name, agent, first, observations, Path(folder) / "policy.py")


if __name__ == "__main__":
    main()
