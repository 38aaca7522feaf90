"""What a user knows of the states: their names, and transitions that never happen."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from agents.core.settings import checked, unknown
from agents.latent.events import Events
from agents.latent.fitted import state_name
from agents.latent.logs.cells import name_of
from agents.latent.parameters import Factors, normalized
from agents.latent.settings import MAX_STATES

MOST_PERMUTED = 7
CLEARLY_FEWER = 0.5  # of the forbidden transitions, for another order of the states to take the names

States = int | Sequence[str] | None
Never = Mapping[str, Iterable[tuple[str | int, str | int]]] | None


class Knowledge(NamedTuple):
    names: tuple[str, ...]  # empty, if the log is to choose the number of states
    possible: np.ndarray | None  # [A, K, K']

    @classmethod
    def of(cls, states: States, never: Never, action_names: tuple[str, ...]) -> Knowledge:
        names = _names(states)
        if not never:
            return cls(names, None)
        if not names:
            raise ValueError("never needs states, with the names or the number of the states")
        if not isinstance(never, Mapping):
            raise ValueError('never should be a dict by action, as {"wait": [("severe", "mild")]}')
        possible = np.ones((len(action_names), len(names), len(names)), bool)
        for action, pairs in never.items():
            for pair in pairs:
                if isinstance(pair, str) or len(pair) != 2:
                    raise ValueError(f"never has {pair!r} for {action!r}; give a list of pairs (from, to)")
                before, after = (_state(each, names) for each in pair)
                possible[_place("action", action, action_names), before, after] = False
        for action, state in np.argwhere(~possible.any(axis=2))[:1]:
            raise ValueError(f"never leaves {action_names[action]!r} nowhere to lead from {names[state]!r}")
        return cls(names, possible)

    def order(self, counts: Factors, events: Events) -> np.ndarray:
        """The fit's state for each name: best first, unless `possible` clearly says otherwise."""
        order = best_first(counts, events)
        if self.possible is None:
            return order
        others = permutations(order) if len(order) <= MOST_PERMUTED else [order, order[::-1]]
        orders = np.array([*others])
        forbidden = np.array(
            [counts.transition[:, each][:, :, each][~self.possible].sum() for each in orders]
        )
        return orders[(CLEARLY_FEWER * forbidden <= forbidden.min() + 1).argmax()]


def best_first(counts: Factors, events: Events) -> np.ndarray:
    """The states by their mean reward for the same mix of actions, and then by how many start there."""
    paid, taken = np.zeros((2, len(counts.transition), counts.n_states))
    np.add.at(paid, events.action, counts.reward * events.reward[:, None])
    np.add.at(taken, events.action, counts.reward)
    usual = paid.sum(axis=1, keepdims=True) / (taken.sum(axis=1, keepdims=True) + 1e-9)
    worth = normalized(taken.sum(axis=1)) @ ((paid - usual * taken) / (taken + 1))
    return np.lexsort((-counts.start.sum(axis=0), -np.round(worth / (np.ptp(events.reward) or 1), 6)))


def _names(states: States) -> tuple[str, ...]:
    if states is None:
        return ()
    if isinstance(states, str) or not isinstance(states, Iterable):
        return tuple(map(state_name, range(checked("states", states, int, least=1, most=MAX_STATES))))
    names = tuple(map(name_of, states))
    if not 0 < len(set(names) - {""}) == len(names) <= MAX_STATES:
        raise ValueError(f"states should be from 1 to {MAX_STATES:,} names that differ; found {states}")
    return names


def _state(name: object, names: tuple[str, ...]) -> int:
    """A state that has no name of the user's may be given by its number."""
    is_number = name_of(name).isdecimal() and names[0] == state_name(0)
    return _place("state", state_name(int(name_of(name))) if is_number else name, names)


def _place(what: str, name: object, names: tuple[str, ...]) -> int:
    if name_of(name) not in names:
        raise unknown(what, name_of(name), names)
    return names.index(name_of(name))
