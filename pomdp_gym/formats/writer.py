"""Write a POMDP as a .pomdp file."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pomdp_gym.formats.tokens import is_name
from pomdp_gym.model import POMDP, Outcome

Row = dict[int, float]  # the nonzero entries of a distribution


def pomdp_text(model: POMDP) -> str:
    """A model at full precision. What the format cannot hold raises ValueError."""
    if model.initial_observation is not None:
        raise _refusal("has no observation before the first action, and this model has one")
    if model.outcomes.terminal.any():
        raise _refusal(
            "has no endings, and this model has some; "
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
    return "\n".join(lines) + "\n"


def is_numbered(names: tuple[str, ...]) -> bool:
    """Whether a count declares these names."""
    return names == tuple(map(str, range(len(names))))


def is_reset(model: POMDP, row: int) -> bool:
    """Whether row `action * n_states + state` is a certain restart from the start distribution."""
    of, span = model.outcomes, slice(model.offsets[row], model.offsets[row + 1])
    arrivals = np.bincount(of.next_state[span], of.probability[span], model.n_states)
    return bool(of.restart[span].all()) and np.allclose(arrivals, model.start, rtol=1e-12, atol=0)


def _refusal(reason: str) -> ValueError:
    return ValueError(
        f"the .pomdp format {reason}. A .npz file holds any model, "
        "and nearest_for_pomdp_format(model) gives one that .pomdp holds"
    )


def _declaration(kind: str, names: tuple[str, ...]) -> str:
    if is_numbered(names):
        return f"{kind}: {len(names)}"
    for name in names:
        if not is_name(name):
            raise _refusal(
                f"cannot hold the name {name!r} in {kind}; "
                "a name is a letter, then letters, digits, '_' or '-', and no reserved word"
            )
    return f"{kind}: {' '.join(names)}"


def _statements(model: POMDP, action: int) -> Iterator[str]:
    a, states, observations = model.action_names[action], model.state_names, model.observation_names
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
        elif is_reset(model, action * model.n_states + state):
            yield f"T: {header} reset"
        else:
            raise _refusal(
                f"cannot hold the restart of '{header}'; "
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
                raise _refusal(f"holds one reward for '{header} : {cell}', not a random one")
    return [f"R: {header} : {cell} {reward!r}" for cell, reward in rewards.items() if reward]


def _same(one: Row, other: Row) -> bool:
    """Equal but for the rounding of the products and sums that made them."""
    return one.keys() == other.keys() and all(
        math.isclose(p, other[key], rel_tol=1e-12) for key, p in one.items()
    )
