"""Redraw the pictures of docs/environments.md: each env a few steps into an episode."""

from pathlib import Path

import gymnasium as gym
from matplotlib.image import imsave

SCENES = {
    "Hallway": "stay stay turn-right forward",
    "Hallway2": "stay stay turn-right forward",
    "Shopping": "query",
    "PASQL": "0 0",
    "PASQLChain": "0 0 1 0",
    "Tiger": "listen",
    "HeavenHell": "south east",
    "TMaze": "east east",
    "LoadUnload": "right",
    "CheeseMaze": "east",
    "RockSample": "east check-0 check-4 check-5 check-6",
    "Battleship": "44 55 33 66 27 72 22 77 24 94 95 96",
}
SETTINGS: dict[str, dict] = {"PASQLChain": {"length": 10}}

for name, actions in SCENES.items():
    env = gym.make(f"pomdp_gym:POMDP/{name}-v0", render_mode="rgb_array", **SETTINGS.get(name, {}))
    env.reset(seed=1)
    names = getattr(env.get_wrapper_attr("model"), "action_names", None)
    for action in actions.split():
        env.step(names.index(action) if names else int(action))
    imsave(Path(__file__).with_name(f"{name.lower()}.png"), env.render(), metadata={"Software": None})
