"""Hallway and Hallway2 (Littman, Cassandra and Kaelbling, 1995): noisy moves, noisy sensors."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pomdp_gym.domains.grid import HEADINGS, SOUTH, Cell, Layout, neighbor, read_map
from pomdp_gym.model import POMDP, Outcomes

HALLWAY = ("..L.L.L.L..", "##.#.#.#G##")
HALLWAY2 = ("#.....#", "..#.#..", "#.#.#.#", "..#.#.G", "#.....#")

ACTIONS = ("stay", "forward", "turn-right", "turn-around", "turn-left")
# Where "forward" goes and how it ends up facing, in quarter turns clockwise, and how often. Else it stays.
SLIPS = ((0, 0, 0.8), (1, 1, 0.05), (3, 3, 0.05), (2, 2, 0.025), (2, 0, 0.025))
# For each turning action, the probabilities of 0, 1, 2 and 3 quarter turns clockwise.
TURNS = {2: (0.1, 0.7, 0.1, 0.1), 3: (0.1, 0.15, 0.6, 0.15), 4: (0.1, 0.1, 0.1, 0.7)}
FIRES_AT_WALL, FIRES_IN_OPEN = 0.9, 0.05
# A goal state has an outcome for each start state and sensor reading, so goals are what make a model large.
MAX_GOALS_TIMES_CELLS = 10_000


def hallway(map: str | Sequence[str] = HALLWAY) -> tuple[POMDP, Layout]:
    """Reach the goal of a corridor with noisy moves and wall sensors."""
    floor = read_map(map, "GL")
    cells = list(floor)
    goals = [cell for cell in cells if floor[cell] == "G"]
    if len(goals) * len(cells) > MAX_GOALS_TIMES_CELLS:
        raise ValueError(
            f"the map has {len(goals)} goals and {len(cells)} open cells; "
            f"their product should be at most {MAX_GOALS_TIMES_CELLS:,}"
        )
    poses = [(cell, heading) for cell in cells for heading in range(4)]
    index = {pose: state for state, pose in enumerate(poses)}
    at_goal = np.array([floor[cell] == "G" for cell, _ in poses])
    start = ~at_goal / np.sum(~at_goal)
    sensors, observations = _sensors(floor)

    steps: list[tuple] = []
    for action in range(len(ACTIONS)):
        for state, pose in enumerate(poses):
            if at_goal[state]:
                steps += [(state, action, arrival, start[arrival]) for arrival in np.flatnonzero(start)]
            else:
                steps += [(state, action, index[to], p) for to, p in _moves(floor, *pose, action).items()]
    table = np.array(steps)
    seen = sensors[table[:, 2].astype(int)].tocoo()
    s, a, s2 = table[:, :3].astype(np.int32)[seen.row].T
    probability = table[seen.row, 3] * seen.data
    outcomes = Outcomes(
        s, a, s2, seen.col, probability, 1.0 * at_goal[s2], at_goal[s], np.zeros(len(s), bool)
    )
    states = tuple(f"r{row}c{column}-{HEADINGS[heading]}" for (row, column), heading in poses)
    layout = Layout(floor, [cell for cell, _ in poses], [goals] * len(poses), [h for _, h in poses])
    return POMDP(outcomes, start, 0.95, states, ACTIONS, observations), layout


def hallway2(map: str | Sequence[str] = HALLWAY2) -> tuple[POMDP, Layout]:
    """Hallway's rules in a symmetric maze without landmarks."""
    return hallway(map)


def _moves(floor: dict[Cell, str], cell: Cell, heading: int, action: int) -> dict[tuple[Cell, int], float]:
    if action in TURNS:
        return {(cell, (heading + turn) % 4): p for turn, p in enumerate(TURNS[action])}
    moves: dict[tuple[Cell, int], float] = defaultdict(float)
    if ACTIONS[action] == "forward":
        for going, facing, p in SLIPS:
            if (target := neighbor(cell, heading + going)) in floor:
                moves[target, (heading + facing) % 4] += p
    moves[cell, heading] = 1 - sum(moves.values())
    return moves


def _sensors(floor: dict[Cell, str]) -> tuple[sparse.csr_array, tuple[str, ...]]:
    """O(o | s'), and the observations' names: 16 sensor readings, then each landmark, then the goal."""
    landmarks = {cell: n for n, cell in enumerate(cell for cell in floor if floor[cell] == "L")}
    names = (
        *(f"walls-{bits:04b}" for bits in range(16)),
        *(f"landmark-{n}" for n in landmarks.values()),
        "goal",
    )
    fired = np.arange(16)[:, None] >> np.array([3, 2, 1, 0]) & 1  # front, right, back, left
    table = sparse.lil_array((4 * len(floor), len(names)))
    for state, (cell, heading) in enumerate((cell, heading) for cell in floor for heading in range(4)):
        if floor[cell] == "G":
            table[state, len(names) - 1] = 1
        elif cell in landmarks and heading == SOUTH:
            table[state, 16 + landmarks[cell]] = 1
        else:
            is_open = [neighbor(cell, heading + turn) in floor for turn in range(4)]
            fires = np.where(is_open, FIRES_IN_OPEN, FIRES_AT_WALL)
            table[state, :16] = np.where(fired, fires, 1 - fires).prod(axis=1)
    return table.tocsr(), names
