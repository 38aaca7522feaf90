"""A fitted model's beliefs and likelihoods along episodes that it may not have seen."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from agents.latent.conditional import ConditionalModel
from agents.latent.corpus import Corpus, Pieces
from agents.latent.episodes import ENDING, GAP, READING, UNOBSERVED, Clock, Column, Episodes
from agents.latent.events import UNKNOWN
from agents.latent.filtering import StepEvidence, follow
from agents.latent.fitted import FittedModel
from agents.latent.sensors.channels import log_densities_in_cells


class Reader:
    """Follows some pieces of episodes, which have the model's names or, past those, names that it lacks."""

    def __init__(
        self,
        model: FittedModel | ConditionalModel,
        episodes: Episodes,
        pieces: Pieces,
        sees_rewards: bool = True,
    ) -> None:
        self._model = model = ConditionalModel.plain(model)
        fitted, steps, n_known = model.average, pieces.steps, model.average.n_observations
        readings, conditions = model.conditions.adjusted(episodes), model.conditions.of_steps(episodes)
        self._readings, self._conditions = readings[steps], conditions[steps]
        self._rewards, self._lengths = episodes.rewards[steps], pieces.end - pieces.begin
        ended, seen = np.divmod(episodes.symbols[steps], len(episodes.observation_names))
        symbols = np.where(seen < n_known, seen + n_known * ended, UNKNOWN)
        rewards = self._rewards if sees_rewards else None
        self._evidence = fitted.evidence(episodes.actions[steps], symbols, self._readings, rewards)
        is_cut = pieces.opening > len(episodes.observation_names)
        openings = np.where(is_cut, n_known + 1, pieces.opening.clip(max=n_known))
        groups = conditions[pieces.begin] % model.conditions.n_groups
        self.first_beliefs = model.first_beliefs(openings, fitted.cells(readings[pieces.opening_row]), groups)

    def beliefs_after(self) -> np.ndarray:
        """[steps, K]"""
        beliefs = np.empty((self._lengths.sum(), self._model.n_states), np.float32)
        self._follow(self._evidence, beliefs)
        return beliefs

    def beliefs_before(self) -> np.ndarray:
        beliefs = np.roll(self.beliefs_after(), 1, axis=0)
        beliefs[self._lengths.cumsum() - self._lengths] = self.first_beliefs
        return beliefs

    def log_likelihoods(self, corpus: Corpus) -> np.ndarray:
        """Of each step, under a model that was fitted to `corpus`.

        The model knows only the events that it met. The chance of a new one is the Good-Turing estimate: the
        share of an action's steps whose event occurred once. All that it never met have an equal part in it.
        """
        fitted, (actions, symbols, events, cells) = self._model.average, self._evidence
        if corpus.has_exact_rewards:
            events = np.where(np.isclose(fitted.events.reward[events], self._rewards), events, UNKNOWN)
        is_new, none = events == UNKNOWN, np.zeros((0, fitted.factors.n_states), np.float32)
        evidence = StepEvidence(actions, np.where(is_new, UNKNOWN, symbols), events, cells)
        logs = self._follow(evidence, none)
        n_events, n_steps, n_single = (
            np.bincount(corpus.events.action, weights, corpus.n_actions)
            for weights in (None, corpus.event_counts, corpus.event_counts == 1)
        )
        novelty = (n_single + 0.5) / (n_steps + 1)
        n_unmet = corpus.n_symbols * (len(corpus.reward_edges) + 1) - n_events + 1
        logs += np.log(np.where(is_new, (novelty / n_unmet)[actions], 1 - novelty[actions]))
        return logs + log_densities_in_cells(fitted.channels, self._readings)

    def _follow(self, evidence: StepEvidence, beliefs: np.ndarray) -> np.ndarray:
        placed = self._model.placed(evidence, self._conditions)
        return follow(self._model.tables, self.first_beliefs, self._lengths, placed, beliefs)


def renamed(episodes: Episodes, like: Episodes, needed_context: Collection[str] = ()) -> Episodes:
    """The same steps, numbered as in `like`. An observation that it lacks gets a number past its own.

    A column may be context in one log and a sensor in the other, since a short log may not show it change.
    """
    if strange := [name for name in _used_actions(episodes) if name not in like.action_names]:
        raise ValueError(f"the fit knows no action {strange[0]!r}; it has {', '.join(like.action_names)}")
    actions = _numbers(episodes.action_names, like.action_names, lacking=0)[episodes.actions]
    own, values = as_columns(episodes)
    own, values = own + episodes.context_columns, np.hstack([values, episodes.all_context[:-1]])
    context, n_steps = np.full((len(values), len(like.context_columns)), np.nan), episodes.n_steps
    for i, wanted in enumerate(like.context_columns):
        if wanted.name in needed_context:
            context[:, i] = _column(own, values, wanted)
    same = replace(
        episodes,
        actions=actions,
        action_names=like.action_names,
        masks=None,
        clock=_clock(episodes, like),
        context_columns=like.context_columns,
        context=context[:n_steps],
        first_context=context[n_steps:],
    )
    if like.columns:
        readings = np.column_stack([_column(own, values, wanted) for wanted in like.columns])
        return replace(
            same,
            observations=0 * actions,
            first_observations=np.where(np.isnan(readings[n_steps:]).all(axis=1), UNOBSERVED, 0),
            observation_names=READING,
            columns=like.columns,
            readings=readings[:n_steps],
            first_readings=readings[n_steps:],
        )
    if episodes.columns:
        same = _with_symbols(same, like.symbol_column)
    numbers = _numbers(same.observation_names, like.observation_names, lacking=len(like.observation_names))
    names = (*like.observation_names, "(new)")[: max(numbers.max() + 1, len(like.observation_names))]
    first = np.append(numbers, UNOBSERVED)[same.first_observations]
    return replace(
        same, observations=numbers[same.observations], first_observations=first, observation_names=names
    )


def _with_symbols(episodes: Episodes, name: str) -> Episodes:
    """With one of its sensors as the whole observation."""
    for i, (column, categories) in enumerate(episodes.columns):
        if column.lower() == name.lower() and categories is not None:
            return replace(
                episodes,
                observations=np.nan_to_num(episodes.readings[:, i], nan=len(categories)).astype(int),
                first_observations=np.nan_to_num(episodes.first_readings[:, i], nan=UNOBSERVED).astype(int),
                observation_names=(*categories, GAP),
                columns=(),
            )
    names = ", ".join(column.name for column in episodes.columns)
    raise ValueError(f"the fit has one column of names, and this log has {names}")


def _clock(episodes: Episodes, like: Episodes) -> Clock | None:
    """In the units of `like`."""
    if like.clock is None:
        return None
    if (clock := episodes.clock) is None or clock.has_dates != like.clock.has_dates:
        raise ValueError(
            f"the fit reads the time in {like.clock.column}, so read this log with time_step= too"
        )
    return clock._replace(unit=like.clock.unit, durations=clock.durations * (clock.unit / like.clock.unit))


def n_new_categories(episodes: Episodes, like: Episodes) -> int:
    """How many readings of the steps `renamed` turns into gaps."""
    own, values = as_columns(episodes)
    known = {column.name.lower(): column.categories for column in like.columns if column.categories}
    count = 0
    for column, readings in zip(own, values[: episodes.n_steps].T, strict=True):
        if column.categories and (names := known.get(column.name.lower())):
            new = [i for i, name in enumerate(column.categories) if name not in (*names, GAP, ENDING)]
            count += int(np.isin(readings, new).sum())
    return count


def _used_actions(episodes: Episodes) -> list[str]:
    return [episodes.action_names[action] for action in np.unique(episodes.actions)]


def _numbers(names: tuple[str, ...], known: tuple[str, ...], lacking: float) -> np.ndarray:
    places = {name: place for place, name in enumerate(known)}
    return np.array([places.get(name, lacking) for name in names])


def as_columns(episodes: Episodes) -> tuple[tuple[Column, ...], np.ndarray]:
    """The readings of the steps and then of the starts. A column of names alone is a sensor too."""
    if episodes.columns:
        return episodes.columns, episodes.all_readings[:-1]
    numbers = np.concatenate([episodes.observations, episodes.first_observations])
    values = np.where(numbers == UNOBSERVED, np.nan, numbers)[:, None]
    return (Column(episodes.symbol_column, episodes.observation_names),), values


def _column(own: tuple[Column, ...], values: np.ndarray, wanted: Column) -> np.ndarray:
    """A category that the fit never met is no evidence. A short log may have taken a real for a category."""
    names = [column.name.lower() for column in own]
    if wanted.name.lower() not in names:
        raise ValueError(f"the log lacks the fit's column {wanted.name!r}")
    place = names.index(wanted.name.lower())
    readings, categories = values[:, place], own[place].categories
    if categories is None:
        if wanted.categories is not None:
            raise ValueError(f"the fit has {wanted.name} as categories; read this log with categorical=")
        return readings
    if wanted.categories is None:
        meanings = np.array([np.nan if name in (GAP, ENDING) else float(name) for name in categories])
    else:
        meanings = _numbers(categories, wanted.categories, lacking=np.nan)
    return np.append(meanings, np.nan)[np.nan_to_num(readings, nan=-1).astype(int)]
