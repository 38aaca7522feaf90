"""A fitted model's beliefs and likelihoods along episodes that it may not have seen."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from agents.latent.corpus import Corpus, Pieces
from agents.latent.episodes import ENDING, GAP, READING, UNOBSERVED, Column, Episodes
from agents.latent.events import UNKNOWN
from agents.latent.filtering import StepEvidence, follow
from agents.latent.fitted import FittedModel
from agents.latent.sensors.channels import log_densities_in_cells


class Reader:
    """Follows some pieces of episodes, which have the model's names or, past those, names that it lacks."""

    def __init__(
        self, fitted: FittedModel, episodes: Episodes, pieces: Pieces, sees_rewards: bool = True
    ) -> None:
        self._fitted, steps, n_known = fitted, pieces.steps, fitted.n_observations
        self._readings, self._lengths = episodes.readings[steps], pieces.end - pieces.begin
        ended, seen = np.divmod(episodes.symbols[steps], len(episodes.observation_names))
        symbols = np.where(seen < n_known, seen + n_known * ended, UNKNOWN)
        self._rewards = episodes.rewards[steps]
        rewards = self._rewards if sees_rewards else None
        self._evidence: StepEvidence = fitted.evidence(
            episodes.actions[steps], symbols, self._readings, rewards
        )
        is_cut = pieces.opening > len(episodes.observation_names)
        openings = np.where(is_cut, n_known + 1, pieces.opening.clip(max=n_known))
        firsts = np.vstack([episodes.first_readings, np.full((1, len(episodes.columns)), np.nan)])
        self.first_beliefs = fitted.first_beliefs(
            openings, fitted.cells(firsts[pieces.opening_row - episodes.n_steps])
        )

    def beliefs_after(self) -> np.ndarray:
        """[steps, K]"""
        beliefs = np.empty((self._lengths.sum(), self._fitted.factors.n_states), np.float32)
        follow(self._fitted.factors, self.first_beliefs, self._lengths, self._evidence, beliefs)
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
        fitted, (actions, symbols, events, cells) = self._fitted, self._evidence
        if corpus.has_exact_rewards:
            events = np.where(np.isclose(fitted.events.reward[events], self._rewards), events, UNKNOWN)
        is_new, none = events == UNKNOWN, np.zeros((0, fitted.factors.n_states), np.float32)
        evidence = StepEvidence(actions, np.where(is_new, UNKNOWN, symbols), events, cells)
        logs = follow(fitted.factors, self.first_beliefs, self._lengths, evidence, none)
        n_events, n_steps, n_single = (
            np.bincount(corpus.events.action, weights, corpus.n_actions)
            for weights in (None, corpus.event_counts, corpus.event_counts == 1)
        )
        novelty = (n_single + 0.5) / (n_steps + 1)
        n_unmet = corpus.n_symbols * (len(corpus.reward_edges) + 1) - n_events + 1
        logs += np.log(np.where(is_new, (novelty / n_unmet)[actions], 1 - novelty[actions]))
        return logs + log_densities_in_cells(fitted.channels, self._readings)


def renamed(episodes: Episodes, like: Episodes) -> Episodes:
    """The same steps, numbered as in `like`. An observation that it lacks gets a number past its own."""
    if strange := [name for name in _used_actions(episodes) if name not in like.action_names]:
        raise ValueError(f"the fit knows no action {strange[0]!r}; it has {', '.join(like.action_names)}")
    actions = _numbers(episodes.action_names, like.action_names, lacking=0)[episodes.actions]
    same = replace(episodes, actions=actions, action_names=like.action_names)
    own, values = as_columns(episodes)
    if like.columns:
        readings = np.column_stack([_column(own, values, wanted) for wanted in like.columns])
        first = readings[episodes.n_steps :]
        return replace(
            same,
            observations=0 * actions,
            first_observations=np.where(np.isnan(first).all(axis=1), UNOBSERVED, 0),
            observation_names=READING,
            columns=like.columns,
            readings=readings[: episodes.n_steps],
            first_readings=first,
        )
    if episodes.columns:
        raise ValueError(
            f"the fit has one column of names, and this log has {', '.join(c.name for c in own)}"
        )
    numbers = _numbers(
        episodes.observation_names, like.observation_names, lacking=len(like.observation_names)
    )
    names = (*like.observation_names, "(new)")[: max(numbers.max() + 1, len(like.observation_names))]
    first = np.append(numbers, UNOBSERVED)[episodes.first_observations]
    return replace(
        same, observations=numbers[episodes.observations], first_observations=first, observation_names=names
    )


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
