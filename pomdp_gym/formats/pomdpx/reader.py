"""Read a .pomdpx file into a POMDP."""

from pathlib import Path

import numpy as np

from pomdp_gym.formats.errors import fault, shortened
from pomdp_gym.formats.pomdpx.elements import Element, LineError, parse
from pomdp_gym.formats.pomdpx.factors import OBSERVATION, REWARD, SECTIONS, START, TRANSITION, read_section
from pomdp_gym.formats.pomdpx.observations import FlatObservations
from pomdp_gym.formats.pomdpx.product import Cases, multiplied, total_reward
from pomdp_gym.formats.pomdpx.variables import Role, Variables, combinations, joined
from pomdp_gym.model import POMDP, Outcomes


def read_pomdpx(file: Path) -> POMDP:
    try:
        # Files declare ISO-8859-1 whatever they hold. A replaced byte is refused, but for in a comment.
        return _model(parse(file.read_text(encoding="utf-8-sig", errors="replace")))
    except LineError as error:
        raise fault(str(file), error.line, error.message) from None


def _model(root: Element) -> POMDP:
    if root.tag != "pomdpx":
        raise root.fault(f"the outermost element is {shortened(root.tag)}; it should be <pomdpx>")
    root.holding("Description", "Discount", "Variable", *(section.tag for section in SECTIONS))
    (discount,) = root.one("Discount").numbers(1, probabilities=True)
    variables = Variables(root.one("Variable"))
    start = _start(root, variables)
    seen = FlatObservations(variables, start)
    transitions, sensors, rewards = (
        read_section(root, s, variables) for s in (TRANSITION, OBSERVATION, REWARD)
    )

    action, state = np.indices((variables.count(Role.ACTION), len(start)), np.int32).reshape(2, -1)
    undrawn = dict.fromkeys((Role.CURRENT, Role.OBSERVATION), np.zeros_like(state))
    cases = Cases({Role.ACTION: action, Role.PREVIOUS: state, **undrawn}, np.ones(len(state)))
    cases = multiplied(cases, transitions + sensors)
    flat, never = cases.flat, np.zeros(len(cases.probability), bool)
    outcomes = Outcomes(
        flat[Role.PREVIOUS],
        flat[Role.ACTION],
        flat[Role.CURRENT],
        seen.index(flat[Role.CURRENT], flat[Role.OBSERVATION]),
        cases.probability,
        total_reward(cases, rewards),
        never,
        never,
    )
    states, actions = (joined(combinations(variables.of(role))) for role in (Role.PREVIOUS, Role.ACTION))
    return POMDP(outcomes, start, discount, states, actions, seen.names, seen.at_reset)


def _start(root: Element, variables: Variables) -> np.ndarray:
    n_states = variables.count(Role.PREVIOUS)
    if root.optional(START.tag) is None and all(v.observable for v in variables.of(Role.PREVIOUS)):
        return np.full(n_states, 1 / n_states)  # the format allows this, and leaves its meaning open
    nothing_drawn = Cases({Role.PREVIOUS: np.zeros(1, np.int32)}, np.ones(1))
    cases = multiplied(nothing_drawn, read_section(root, START, variables))
    return np.bincount(cases.flat[Role.PREVIOUS], cases.probability, n_states)
