"""Matching a policy's actions and observations with an env's, by name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from agents.core.agent import TrackerAgent
from agents.core.lookup import find_model, find_view, layers
from pomdp_gym.actions import ActionList
from pomdp_gym.compiling import njit
from pomdp_gym.model import POMDP

UNKNOWN = -1
NEARLY_ALWAYS = 0.999  # a fitted model leaves a small probability to every first observation


class ModelNames(NamedTuple):
    """What the numbers in a policy stand for."""

    actions: tuple[str, ...]
    observations: tuple[str, ...]
    opening: int | None  # what all but a few resets show, if anything; one past the last is "nothing yet"

    @classmethod
    def of(cls, model: POMDP) -> ModelNames:
        probabilities = np.bincount(*model.start_outcomes[1:])
        opening = int(probabilities.argmax()) if probabilities.max() > NEARLY_ALWAYS else None
        return cls(model.action_names, model.observation_names, opening)


@dataclass(frozen=True, eq=False)
class Numbering:
    """Translates between the numbers of an env and those of a policy."""

    actions: ActionList
    observations: np.ndarray  # the policy's number, or UNKNOWN, for each of the env's observations
    openings: np.ndarray  # the same, for an observation at a reset
    first_observation: int = 0

    @classmethod
    def identity(cls, n_actions: int, n_observations: int) -> Numbering:
        observations = np.arange(n_observations + 1)
        return cls(ActionList(gym.spaces.Discrete(n_actions)), observations, observations)

    @classmethod
    def matching(cls, own: ModelNames, env: Any) -> Numbering:
        """Refuses an env that cannot be matched. An observation without a match is refused when it occurs."""
        if find_view(env) in ("state", "window"):
            raise ValueError(f"this env shows the {find_view(env)}; a plan needs its own observations")
        actions = ActionList(env.action_space, _positions("action", own.actions, env))
        space, nothing_yet = env.observation_space, len(own.observations)
        if isinstance(space, gym.spaces.Box):  # beliefs
            return cls(actions, np.arange(nothing_yet + 1), np.arange(nothing_yet + 1))
        positions = _positions("observation", own.observations, env)
        observations, known = np.full(space.n, UNKNOWN), np.flatnonzero(positions != UNKNOWN)
        observations[positions[known]] = known
        openings, model = observations.copy(), find_model(env)
        shows_nothing_yet = model is not None and model.initial_observation is None
        if own.opening == nothing_yet or (shows_nothing_yet and own.opening is not None):
            openings[:] = own.opening
        return cls(actions, observations, openings, int(space.start))

    @property
    def env_actions(self) -> np.ndarray:
        """The env's number for each of the policy's actions."""
        return self.actions.values

    @cached_property
    def observation_space(self) -> gym.Space:
        return gym.spaces.Discrete(len(self.observations), start=self.first_observation)

    def own_actions(self, actions: Any) -> np.ndarray:
        numbers = _look_up(self._own_actions, np.ravel(actions).astype(np.int64) - self.env_actions.min())
        if numbers.min() == UNKNOWN:
            known = self.env_actions.tolist()
            raise ValueError(f"the state should be followed by one of the actions {known}; found {actions}")
        return numbers

    def own_observations(self, observations: Any, starts: Any) -> np.ndarray:
        given = np.asarray(observations)
        if given.dtype.kind not in "iu" or given.ndim > 1:
            found = f"shape {given.shape} and type {given.dtype}"
            raise ValueError(f"the observation has {found}; give the env's own symbols, or beliefs to a plan")
        index = given.ravel().astype(np.int64) - self.first_observation
        numbers = np.where(starts, _look_up(self.openings, index), _look_up(self.observations, index))
        if numbers.min() == UNKNOWN:
            raise ValueError(
                f"the env showed observation {given.ravel()[numbers.argmin()]}, which is impossible in the "
                "policy's model; a fitted model has only the observations that its log holds"
            )
        return numbers

    @cached_property
    def _own_actions(self) -> np.ndarray:
        table = np.full(np.ptp(self.env_actions) + 1, UNKNOWN)
        table[self.env_actions - self.env_actions.min()] = range(len(self.env_actions))
        return table


class NamedAgent(TrackerAgent):
    """Its tracker matches names with an env's, and it scores the actions in the order of its own model."""

    @property
    def action_list(self) -> ActionList:
        return self.tracker.numbering.actions

    @property
    def action_space(self) -> gym.Space:
        return self.action_list.space

    @property
    def observation_space(self) -> gym.Space:
        return self.tracker.numbering.observation_space


@njit(cache=True)
def _look_up(table: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`table[indices]`, with UNKNOWN outside the table."""
    found = np.empty(len(indices), np.int64)
    for i, index in enumerate(indices):
        found[i] = table[index] if 0 <= index < len(table) else UNKNOWN
    return found


def _positions(kind: str, own: Sequence[str], env: Any) -> np.ndarray:
    """Where each of the names lies in the env's space."""
    space = getattr(env, f"{kind}_space")
    if not isinstance(space, gym.spaces.Discrete):
        raise ValueError(f"a plan or a controller needs Discrete {kind}s; found {space}")
    numerals = [str(space.start + i) for i in range(space.n)]
    names, changer = _env_names(kind, env)
    names = list(names[: space.n]) or numerals
    pairs = zip(names, numerals, strict=False)
    if all(map(_is_numeral, own)) and all(name == numeral for name, numeral in pairs if _is_numeral(name)):
        names = numerals  # a log, or an agent, that knew the env by its numbers
    elif names == numerals[: len(names)] and len(own) in (len(names), len(names) - (kind == "observation")):
        return np.arange(len(own))  # with no names to go by, the order must be the env's
    place = {name: position for position, name in enumerate(names)}
    positions = np.array([place.get(name, UNKNOWN) for name in own])
    missing = [name for name in own if name not in place]
    # Either may have observations that the other lacks. If both do, they are probably spelled differently.
    if missing and (kind == "action" or not set(names) <= set(own)):
        raise ValueError(
            f"the policy has the {kind} {missing[0]!r}, but the env's are {_listed(names)}; "
            f"give its model the env's names, with dataclasses.replace(model, {kind}_names=...)"
        )
    if changer is not None and (positions != np.arange(len(own)))[positions != UNKNOWN].any():
        raise ValueError(
            f"the policy orders the {kind}s unlike the env, and {type(changer).__name__} may change them; "
            f"give that wrapper an attribute {kind}_names"
        )
    return positions


def _env_names(kind: str, env: Any) -> tuple[Sequence[str], Any]:
    """The outermost names, and a wrapper outside them that may change what they stand for."""
    changer, changing = None, gym.ActionWrapper if kind == "action" else gym.ObservationWrapper
    for layer in [*layers(env), find_model(env)]:
        if (names := getattr(layer, f"{kind}_names", None)) is not None:
            return list(map(str, names)), changer
        changer = layer if isinstance(layer, changing) else changer
    return (), None


def _is_numeral(name: str) -> bool:
    return name.removeprefix("-").isdecimal()


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + (", …" if len(names) > 12 else "")
