"""Time and peak memory of reading model files and of RockSample(7, 8), each case in a fresh process.

Set POMDP_FILES to a folder with shopping_6_v1.pomdp and tag_avoid.pomdp to include those two.
Set POMDPX_FILES to a folder with SARSOP's RockSample as rocksample_7_8.pomdpx to include that one.
The peer of the .pomdp reader is the least that any reader does: split the same file into words.
The peer of the POMDPX reader is building our own RockSample(7, 8).
"""

import itertools
import math
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
from rows import header, row

from pomdp_gym import load_pomdp, make_model
from pomdp_gym.domains.rock_sample import PUBLISHED_ROCKS
from pomdp_gym.wrappers import BeliefObservation


def split(path: Path) -> None:
    path.read_text(encoding="utf-8").replace(":", " : ").split()


def rock_sample(steps: int) -> None:
    env = BeliefObservation(gym.make("POMDP/RockSample-v0"))
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(steps):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()


def write_ring(path: Path, n_states: int) -> Path:
    """A ring of states, typed as generated files are: wildcards first, then an entry a line."""
    lines = [f"states: {n_states}", "actions: 2", "observations: 10", "T: * : * : * 0", "R: * : * : * : * -1"]
    for s in range(n_states):
        lines += [f"T: * : {s} : {s} 0.2", f"O: * : {s} : {s % 10} 1", f"R: 1 : {s} : * : * {s % 7}"]
        lines += [f"T: {action} : {s} : {(s + step) % n_states} 0.8" for action, step in enumerate((1, -1))]
    path.write_text("\n".join(lines))
    return path


def write_rock_sample(path: Path) -> Path:
    """RockSample(7, 8) with the published rules, in POMDPX: 50 places × 2⁸ qualities of the rocks."""
    places = {(x, y): f"x{x}y{y}" for x, y in itertools.product(range(7), repeat=2)}
    moves = {"north": (0, 1), "south": (0, -1), "east": (1, 0), "west": (-1, 0)}
    rocks = range(len(PUBLISHED_ROCKS))

    def tag(name: str, *content: object, attributes: str = "") -> str:
        return f"<{name} {attributes}>{' '.join(map(str, content))}</{name}>\n"

    def declare(kind: str, attributes: str, *values: str) -> str:
        return tag(kind, tag("ValueEnum", *values), attributes=attributes)

    def function(own: str, parents: str, entries: dict) -> str:
        kind, table = ("Func", "ValueTable") if own == "reward" else ("CondProb", "ProbTable")
        written = (tag("Entry", tag("Instance", cells), tag(table, data)) for cells, data in entries.items())
        return tag(kind, tag("Var", own), tag("Parent", parents), tag("Parameter", *written))

    def only(rock: int | None) -> str:
        return " ".join("-" if other == rock else "*" for other in rocks)

    rover, sensor, reward = {}, {f"* * {only(None)} -": "1 0"}, {}
    for (x, y), place in places.items():
        here = PUBLISHED_ROCKS.index((x, y)) if (x, y) in PUBLISHED_ROCKS else None
        reward[f"sample {place} {only(here)}"] = -100 if here is None else "-10 10"
        rover[f"sample {place} {'end' if here is None else place}"] = 1
        for move, (right, up) in moves.items():
            rover[f"{move} {place} {places.get((x + right, y + up), 'end')}"] = 1
            if (x + right, y + up) not in places:
                reward[f"{move} {place} {only(None)}"] = 10 if move == "east" else -100
        for i, site in enumerate(PUBLISHED_ROCKS):
            p = (1 + 2 ** (-math.dist((x, y), site) / 20)) / 2
            rover[f"check{i} {place} {place}"] = 1
            sensor[f"check{i} {place} {only(i)} -"] = f"{p} {1 - p} {1 - p} {p}"
    spoiled = [{"* * - -": "identity", f"sample {places[site]} * -": "1 0"} for site in PUBLISHED_ROCKS]
    before, after = (" ".join(f"rock{i}{mark}" for i in rocks) for mark in ("", "_"))
    sections = [
        tag("Discount", 0.95),
        tag(
            "Variable",
            declare(
                "StateVar", 'vnamePrev="rover" vnameCurr="rover_" fullyObs="true"', *places.values(), "end"
            ),
            *(declare("StateVar", f'vnamePrev="rock{i}" vnameCurr="rock{i}_"', "bad", "good") for i in rocks),
            declare("ActionVar", 'vname="action"', *moves, "sample", *(f"check{i}" for i in rocks)),
            declare("ObsVar", 'vname="sensor"', "bad", "good"),
            tag("RewardVar", attributes='vname="reward"'),
        ),
        tag(
            "InitialStateBelief",
            function("rover", "null", {"x0y3": 1}),
            *(function(f"rock{i}", "null", {"-": "uniform"}) for i in rocks),
        ),
        tag(
            "StateTransitionFunction",
            function("rover_", "action rover", rover | {"* end end": 1}),
            *(function(f"rock{i}_", f"action rover rock{i}", spoiled[i]) for i in rocks),
        ),
        tag("ObsFunction", function("sensor", f"action rover_ {after}", sensor)),
        tag("RewardFunction", function("reward", f"action rover {before}", reward)),
    ]
    path.write_text(tag("pomdpx", *sections))
    return path


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def timed(job: Callable, argument: Any) -> tuple[float, float, float]:
    before, began = peak_megabytes(), time.process_time()
    job(argument)
    return time.process_time() - began, peak_megabytes(), peak_megabytes() - before


def timed_alone(job: Callable, argument: Any) -> tuple[float, float, float]:
    # A spawned process would inherit this one's peak.
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply(timed, (job, argument))


def measure(label: str, job: Callable, argument: Any) -> tuple[float, float]:
    seconds, peak, added = timed_alone(job, argument)
    peer: tuple = ()
    if job is load_pomdp and argument.suffix == ".pomdpx":
        peer = ("building our own", timed_alone(make_model, "RockSample")[0])
    elif job is load_pomdp:
        peer = ("splitting it into words", timed(split, argument)[0])
    row(f"{label}, time", seconds, "s", *peer)
    row(f"{label}, memory", peak, "MB", "the imports alone", peak - added)
    return seconds, added


def main() -> None:
    header()
    if "POMDP_FILES" in os.environ:
        for name in ("shopping_6_v1", "tag_avoid"):
            measure(name, load_pomdp, Path(os.environ["POMDP_FILES"]) / f"{name}.pomdp")
    measure("RockSample(7, 8), 1,000 beliefs", rock_sample, 1000)
    if "POMDPX_FILES" in os.environ:
        measure(
            "SARSOP's RockSample(7, 8)",
            load_pomdp,
            Path(os.environ["POMDPX_FILES"]) / "rocksample_7_8.pomdpx",
        )
    with tempfile.TemporaryDirectory() as folder:
        measure("RockSample(7, 8) in POMDPX", load_pomdp, write_rock_sample(Path(folder) / "rocks.pomdpx"))
        small, large = (
            measure(f"ring of {n:,} states", load_pomdp, write_ring(Path(folder) / f"{n}.pomdp", n))
            for n in (5_000, 50_000)
        )
    row("ten times the file, time", large[0], "s", "the smaller ring", small[0])
    row("ten times the file, added memory", large[1], "MB", "the smaller ring", small[1])


if __name__ == "__main__":
    main()
