"""SAC on Pendulum without its velocity, with a window and without: the recipe of docs/trackers.md."""

import time

import gymnasium as gym
import torch
from stable_baselines3 import SAC

from agents import evaluate
from pomdp_gym.wrappers import WindowObservation

STEPS, SEEDS, EPISODES = 20_000, (100, 101, 102), 100


def pendulum(view: str) -> gym.Env:
    angle = gym.spaces.Box(-1, 1, (2,))
    env = gym.wrappers.TransformObservation(gym.make("Pendulum-v1"), lambda seen: seen[:2], angle)
    return WindowObservation(env, size=4) if view == "window" else env


def main() -> None:
    torch.set_num_threads(1)
    print("view,seed,return,stderr,cpu_seconds")
    for seed in SEEDS:
        for view in ("window", "angle"):
            began = time.process_time()
            sac = SAC("MlpPolicy", pendulum(view), 1e-3, policy_kwargs={"net_arch": [64, 64]}, seed=seed)
            result = evaluate(sac.learn(STEPS), pendulum(view), EPISODES, seed, deterministic=True)
            seconds = time.process_time() - began
            print(f"{view},{seed},{result.mean:.0f},{result.stderr:.0f},{seconds:.0f}", flush=True)


if __name__ == "__main__":
    main()
