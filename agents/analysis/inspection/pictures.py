"""The entry point: all the pictures of one agent in one env."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from agents.analysis.inspection.diagnosis import write_diagnosis
from agents.analysis.inspection.diagram import MAX_DRAWN_NODES
from agents.analysis.inspection.episode import write_episode
from agents.analysis.inspection.imitation import write_controller
from agents.analysis.inspection.subject import Subject
from agents.planning.limits import MAX_ITERATIONS
from pomdp_gym._checks import whole_number

MAX_STEPS = 200


class Inspection(NamedTuple):
    """The files that were written, and the sentences of their captions."""

    files: list[Path]
    notes: list[str]


def inspect(
    agent: Any,
    env: gym.Env | str | Callable[[], gym.Env],
    out: str | PathLike[str],
    *,
    steps: int = 20,
    nodes: int = 12,
    seed: int = 0,
    planner_iterations: int = 25,
    horizon: int | None = None,
    title: str | None = None,
) -> Inspection:
    """Draw what `agent` remembers into the folder `out`: an episode, a small controller, and a diagnosis.

    `agent` is anything with SB3's `predict`. If it has a `tracker`, its state and predictions are drawn too.
    `env` is a Gymnasium env, which is copied and left untouched, its id, or a function that makes one.
    The episode shows at most `steps` steps, and the controller has at most `nodes` nodes.
    The diagnosis plans for `planner_iterations`, and is left out if that is 0.
    """
    check_options(steps, nodes, seed, planner_iterations)
    subject = Subject.evaluated(agent, env, seed, horizon, title)
    (out := Path(out).expanduser()).mkdir(parents=True, exist_ok=True)
    parts = [write_episode(out, subject, steps), write_controller(out, subject, nodes)]
    if planner_iterations:
        parts.append(write_diagnosis(out, subject, planner_iterations))
    files = [out / name for names, _ in parts for name in names]
    return Inspection(files, [note for _, notes in parts for note in notes])


def check_options(steps: int, nodes: int, seed: int, planner_iterations: int) -> None:
    whole_number("steps", steps, most=MAX_STEPS)
    whole_number("nodes", nodes, most=MAX_DRAWN_NODES)
    whole_number("seed", seed, least=0)
    whole_number("planner_iterations", planner_iterations, least=0, most=MAX_ITERATIONS)
