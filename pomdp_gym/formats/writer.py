"""Write a POMDP as a .pomdp file."""

import math
from collections import defaultdict
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import numpy as np

from pomdp_gym.formats.tokens import NAME, RESERVED
from pomdp_gym.model import POMDP, Outcome

Row = dict[int, float]  # the nonzero entries of a distribution


def save_pomdp(model: POMDP, path: str | PathLike[str]) -> None:
    """Write a model at full precision. What the format cannot hold raises ValueError before any writing."""
    if not isinstance(model, POMDP):
        raise ValueError(f"model is a {type(model).__name__}; give a POMDP, such as env.unwrapped.model")
    if model.initial_observation is not None:
        raise ValueError(
            "the .pomdp format has no observation before the first action, and this model has one"
        )
    if model.outcomes.terminal.any():
        raise ValueError(
            "the .pomdp format has no endings, and this model has some; "
            "if they are restarts, save the continuing model and load it with episodic=True"
        )
    lines = [
        f"discount: {model.discount!r}",
        "values: reward",
        _declaration("states", model.state_names),
        _declaration("actions", model.action_names),
        _declaration("observations", model.observation_names),
        f"start: {' '.join(map(repr, model.start.tolist()))}",
    ]
    for action in range(model.n_actions):
        lines += ["", *_statements(model, action)]
    Path(path).expanduser().write_text("\n".join(lines) + "\n", encoding="utf-8")


def _declaration(kind: str, names: tuple[str, ...]) -> str:
    if names == tuple(map(str, range(len(names)))):
        return f"{kind}: {len(names)}"
    for name in names:
        if name in RESERVED or not NAME.fullmatch(name):
            raise ValueError(
                f"the .pomdp format cannot hold the name {name!r} in {kind}; "
                "a name is a letter, then letters, digits, '_' or '-', and no reserved word"
            )
    return f"{kind}: {' '.join(names)}"


def _statements(model: POMDP, action: int) -> Iterator[str]:
    a, states, observations = model.action_names[action], model.state_names, model.observation_names
    start = {state: model.start[state] for state in np.flatnonzero(model.start).tolist()}
    by_state = defaultdict(list)
    for state, _, *outcome in zip(*(column.tolist() for column in model.outcomes_of(action)), strict=True):
        by_state[state].append(Outcome(*outcome))

    usual: dict[int, Row] = {}  # O(· | a, s'), from the first state that reaches s'
    exceptions = []
    for state, outcomes in by_state.items():
        header = f"{a} : {states[state]}"
        arrivals, seen = _factored(outcomes)
        if not any(outcome.restart for outcome in outcomes):
            yield from (f"T: {header} : {states[arrival]} {p!r}" for arrival, p in arrivals.items())
        elif all(outcome.restart for outcome in outcomes) and _same(arrivals, start):
            yield f"T: {header} reset"
        else:
            raise ValueError(
                f"the .pomdp format cannot hold the restart of '{header}'; "
                "there a restart is certain, and draws from the start distribution"
            )
        yield from _rewards(model, header, outcomes)
        for arrival, row in seen.items():
            if not _same(usual.setdefault(arrival, row), row):
                step = f"OO: {header} : {states[arrival]}"
                exceptions += [
                    f"{step} : * 0.0",
                    *(f"{step} : {observations[o]} {p!r}" for o, p in row.items()),
                ]
    for arrival, name in enumerate(states):
        # The format wants a row even for a state that the action never reaches.
        yield from (
            f"O: {a} : {name} : {observations[o]} {p!r}" for o, p in usual.get(arrival, {0: 1.0}).items()
        )
    yield from exceptions


def _factored(outcomes: list[Outcome]) -> tuple[Row, dict[int, Row]]:
    """T(s' | s, a), and O(o | s, a, s') for each s'."""
    joint: dict[int, Row] = defaultdict(lambda: defaultdict(float))
    for outcome in outcomes:
        joint[outcome.next_state][outcome.observation] += outcome.probability
    totals = {arrival: math.fsum(row.values()) for arrival, row in joint.items()}
    seen = {arrival: {o: p / totals[arrival] for o, p in row.items()} for arrival, row in joint.items()}
    return {arrival: min(total, 1.0) for arrival, total in totals.items()}, seen


def _rewards(model: POMDP, header: str, outcomes: list[Outcome]) -> list[str]:
    if len({outcome.reward for outcome in outcomes}) == 1:
        rewards = {"* : *": outcomes[0].reward}
    else:
        rewards = {}
        for outcome in outcomes:
            cell = f"{model.state_names[outcome.next_state]} : {model.observation_names[outcome.observation]}"
            if rewards.setdefault(cell, outcome.reward) != outcome.reward:
                raise ValueError(
                    f"the .pomdp format holds one reward for '{header} : {cell}', not a random one"
                )
    return [f"R: {header} : {cell} {reward!r}" for cell, reward in rewards.items() if reward]


def _same(one: Row, other: Row) -> bool:
    """Equal but for the rounding of the products and sums that made them."""
    return one.keys() == other.keys() and all(
        math.isclose(p, other[key], rel_tol=1e-12) for key, p in one.items()
    )
