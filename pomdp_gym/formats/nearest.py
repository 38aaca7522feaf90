"""The nearest model that the .pomdp format can hold."""

from collections.abc import Collection
from dataclasses import replace
from itertools import chain, count

import numpy as np

from pomdp_gym.formats.tokens import is_name, is_name_character
from pomdp_gym.formats.writer import is_numbered, is_reset
from pomdp_gym.model import POMDP, Outcomes


def nearest_for_pomdp_format(model: POMDP) -> tuple[POMDP, list[str]]:
    """A model that `save_pomdp` can write as .pomdp, and a sentence for each change that this took.

    States, actions and observations keep their numbers. Only the loss of a first observation can change
    the optimal value.
    """
    changes = []
    for step in (_drop_first_observation, _absorb_endings, _drop_odd_restarts, _average_rewards, _map_names):
        if (changed := step(model)) is not None:
            model = changed[0]
            changes.append(changed[1])
    return model, changes


def _drop_first_observation(model: POMDP) -> tuple[POMDP, str] | None:
    if model.initial_observation is None:
        return None
    change = "The observation before the first action was dropped, so a plan starts without it."
    return replace(model, initial_observation=None), change


def _absorb_endings(model: POMDP) -> tuple[POMDP, str] | None:
    of, end, seen = model.outcomes, model.n_states, model.n_observations
    if not of.terminal.any():
        return None
    redirected = of._replace(
        next_state=np.where(of.terminal, end, of.next_state),
        observation=np.where(of.terminal, seen, of.observation),
        restart=of.restart & ~of.terminal,
        terminal=np.zeros_like(of.terminal),
    )
    staying = np.broadcast_arrays(end, np.arange(model.n_actions), end, seen, 1.0, 0.0, False, False)
    states, observations = _with_end(model.state_names), _with_end(model.observation_names)
    absorbing = replace(
        model,
        outcomes=Outcomes(*map(np.append, redirected, staying)),
        start=np.append(model.start, 0),
        state_names=states,
        observation_names=observations,
    )
    return absorbing, (
        f"Endings now lead to a new absorbing state, {states[-1]!r}, which pays nothing "
        f"and shows a new observation, {observations[-1]!r}."
    )


def _with_end(names: tuple[str, ...]) -> tuple[str, ...]:
    return (*names, str(len(names)) if is_numbered(names) else _unused("end", names))


def _drop_odd_restarts(model: POMDP) -> tuple[POMDP, str] | None:
    of, restart = model.outcomes, model.outcomes.restart.copy()
    for row in np.flatnonzero(np.logical_or.reduceat(restart, model.offsets[:-1])).tolist():
        restart[model.offsets[row] : model.offsets[row + 1]] = is_reset(model, row)
    if np.array_equal(restart, of.restart):
        return None
    return replace(model, outcomes=of._replace(restart=restart)), (
        "Restarts that are not certain, or do not draw from the start distribution, became ordinary steps."
    )


def _average_rewards(model: POMDP) -> tuple[POMDP, str] | None:
    of = model.outcomes
    order = np.lexsort(of[:4])
    is_new = np.any([np.diff(column[order], prepend=-1) != 0 for column in of[:4]], axis=0)
    first, probability, reward = np.flatnonzero(is_new), of.probability[order], of.reward[order]
    is_random = np.minimum.reduceat(reward, first) < np.maximum.reduceat(reward, first)
    if not is_random.any():
        return None
    total = np.add.reduceat(probability, first)
    mean = np.where(is_random, np.add.reduceat(probability * reward, first) / total, reward[first])
    merged = Outcomes(*(column[order[first]] for column in of))._replace(probability=total, reward=mean)
    return replace(model, outcomes=merged), (
        "Random rewards became their expectation, given the state, action, next state and observation."
    )


def _map_names(model: POMDP) -> tuple[POMDP, str] | None:
    old = (model.state_names, model.action_names, model.observation_names)
    new = [_allowed_names(names, letter) for names, letter in zip(old, "sao", strict=True)]
    mapped = [f"{a!r} is {b}" for a, b in zip(chain(*old), chain(*new), strict=True) if a != b]
    if not mapped:
        return None
    return replace(model, state_names=new[0], action_names=new[1], observation_names=new[2]), (
        "In names, '_' replaces what the format does not allow, and s, a or o is put before a name that is "
        f"reserved or starts with no letter: {', '.join(mapped[:5])}{', and so on' * (len(mapped) > 5)}."
    )


def _allowed_names(names: tuple[str, ...], letter: str) -> tuple[str, ...]:
    if is_numbered(names):
        return names
    taken, allowed = set(filter(is_name, names)), []
    for name in names:
        if not is_name(name):
            name = "".join(c if is_name_character(c) else "_" for c in name)
            name = _unused(name if is_name(name) else letter + name, taken)
            taken.add(name)
        allowed.append(name)
    return tuple(allowed)


def _unused(name: str, taken: Collection[str]) -> str:
    return next(n for n in chain([name], (f"{name}_{i}" for i in count(2))) if n not in taken)
