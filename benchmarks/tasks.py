"""The fixed set of tasks on which a default of the deep agents must earn its place.

A score is 0 at a task's `floor`, the blind baseline's return, and 1 at its `ceiling`, the planner's return.
POPGym has no planner, so its tasks run from the random policy's return to the highest that can be paid.
"""

import os
from pathlib import Path
from typing import Any, NamedTuple

from suite import MODELS


class Task(NamedTuple):
    env: str
    steps: int
    floor: float
    ceiling: float
    env_kwargs: dict[str, Any] = {}  # noqa: RUF012
    episodes: int = 500


def public(name: str) -> Task:
    discount, blind, planner = MODELS[name]
    path = Path(os.environ["POMDP_FILES"], f"{name}.pomdp")
    return Task("POMDP/File-v0", 200_000, blind, planner, {"path": path, "discount": discount})


def popgym(name: str, floor: float) -> Task:
    return Task(f"popgym:popgym-{name}Easy-v0", 100_000, floor, 1, episodes=32)


TUNING = {
    "Shopping": Task("POMDP/Shopping-v0", 200_000, -18.461, 39.261),
    "Hallway": Task("POMDP/Hallway-v0", 200_000, 0.0457, 0.923),
    "Hallway2": Task("POMDP/Hallway2-v0", 200_000, 0.0275, 0.470),
    "TMaze": Task("POMDP/TMaze-v0", 200_000, 0, 3.55, {"length": 10, "discount": 0.99}),
    "milos": public("milos_aaai97"),
    "rock_sample": public("rock_sample_5_4_v2"),
    "stand_tiger": public("stand_tiger_95"),
    "KeyRecall": Task("POMDP/KeyRecall-v0", 100_000, 9.625, 17.886),
    "RepeatPrevious": popgym("RepeatPrevious", -0.5),
    "CartPole": popgym("PositionOnlyCartPole", 0.11),
    "machine": Task("extra_envs:Machine-v0", 100_000, -150, 60, episodes=64),
}
# Never tune on these: they show whether defaults carry over.
UNTUNED = {
    "paint": public("paint_95"),
    "iff": public("iff"),
    "saci": public("saci_s100_a10_z31"),
    "Count": Task("POMDP/Count-v0", 100_000, 0.21, 1),
    "NBack": Task("POMDP/NBack-v0", 100_000, 4.325, 17.3),
    "Pendulum": popgym("PositionOnlyPendulum", 0.25),
}
TASKS = TUNING | UNTUNED
