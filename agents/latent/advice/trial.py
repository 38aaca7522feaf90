"""Playing an actor in a bootstrap model.

The model supplies the states. What it does not describe is drawn from logged steps in the same state: the
readings themselves, which actions are allowed next, and the time that a step takes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from agents.latent.advice.actors import BatchActor, Situation, Taken, first_situation
from agents.latent.advice.bootstrap import BootstrapModel
from agents.latent.advice.logged import TOLERANCE
from agents.latent.advice.planning import mask_numbers
from agents.latent.advice.study import Study
from agents.latent.advice.verdict import FEW_TRIALS
from agents.latent.events import UNKNOWN
from agents.latent.filtering import StepEvidence, advance_each
from agents.latent.parameters import normalized
from agents.latent.pooling import senses_groups
from agents.latent.sensors.emission import RowSampler

N_PLAYED = 200, 2000  # the fewest and the most episodes
FEW_STEPS = 5


class Playout(NamedTuple):
    """Arrays [steps, episodes]. After an episode's end, `tried` is infinite and the others are 0."""

    rewards: np.ndarray  # discounted, and expected given the state
    tried: np.ndarray  # how often the log took the step's action in such a place
    stakes: np.ndarray  # the discounted time that is left, in which the unknown may pay
    choices: np.ndarray  # the action, times the fit's number of states, plus the state


class Uniforms(NamedTuple):
    """The random numbers of one step, for each episode."""

    gap: np.ndarray
    state: np.ndarray
    symbol: np.ndarray
    event: np.ndarray
    reading: np.ndarray
    mask: np.ndarray


class ModelTrial:
    """Every actor meets the same random numbers, so that the difference of two returns has little noise."""

    def __init__(self, study: Study, bootstrap: BootstrapModel, seed: int) -> None:
        self._study, self._bootstrap, self._model, self._seed = study, bootstrap, bootstrap.model, seed
        corpus, tables = study.corpus, bootstrap.model.tables
        self._context, self._durations = study.episodes.all_context, study.episodes.durations
        self._transition, self._symbol = (
            RowSampler(tables.transition),
            RowSampler(tables.emission.swapaxes(1, 2)),
        )
        self._events = np.full((corpus.n_actions, corpus.n_symbols, len(corpus.reward_edges) + 1), UNKNOWN)
        self._events[corpus.events[:3]] = np.arange(len(corpus.events.action))
        self._habits = normalized(bootstrap.taken, axis=0)
        self._logged = _LoggedSteps(study, bootstrap)

    def play(self, actor: BatchActor) -> Playout:
        study, model, rng = self._study, self._model, np.random.default_rng(self._seed)
        episodes, n_units, n_states = study.episodes, len(study.weights), study.model.n_states
        n = int(np.clip(2 * self._durations.sum() / n_units, *N_PLAYED))  # so that sampling widens little
        evenly = (np.arange(n) + rng.random()) / n
        starts = RowSampler(self._bootstrap.copies + 1e-9).at(np.zeros(n, np.int64), evenly)
        now, (begins, ends) = first_situation(study, starts), study.starts.take(starts)[:2]
        groups, masks = model.conditions.groups(now.context), self._logged.masks[begins]
        beliefs = model.first_beliefs(now.symbols, study.corpus.cells[now.rows], groups)  # the operator's
        times, actions = np.zeros(n), actor.start(now)
        # A twin that reads actions may stand for an arm of a trial, which the first action assigns.
        assigned = self._habits[actions] if self._bootstrap.reads_actions else 1
        states = _drawn(beliefs * assigned + 1e-30, rng.random(n))
        stakes, record = study.unknown.stakes(study.weights), []
        while len(going := now.episodes):
            random = Uniforms(*rng.random((len(Uniforms._fields), n))[:, going])
            tried = self._as_operator(beliefs, states, groups, actions)
            durations = self._logged.durations(actions, states, random.gap)
            conditions = model.conditions.numbers(groups, durations)
            units = (times + TOLERANCE).astype(int)
            rest = study.discount ** (times - units).clip(min=0)
            paid = rest * study.weights[units] * model.expected_rewards[conditions, actions, states]
            record.append(np.zeros((4, n)))
            record[-1][1] = np.inf
            record[-1][:, going] = paid, tried, rest * stakes[units], actions * n_states + states % n_states

            states, symbols, events = self._step(states, actions, conditions, random)
            context = self._context[np.minimum(begins[going] + len(record), ends[going]) - 1]
            groups, times = model.conditions.groups(context), times + durations
            rows = self._logged.readings(actions, states, groups, random.reading)
            masks, allowed = self._logged.next_masks(actions, states, masks, random.mask)
            evidence = StepEvidence(actions, symbols, events, study.corpus.cells[rows])
            advance_each(model.tables, beliefs, model.placed(evidence, conditions))
            clock_times = now.times + durations * (episodes.clock.unit if episodes.clock else 1)

            on = (symbols < study.corpus.n_observations) & (times + TOLERANCE < n_units)
            rewards = self._logged.rewards(events, rows, random.reading)
            now = Situation._make(x[on] for x in (going, symbols, rows, context, allowed, clock_times))
            taken = Taken._make(x[on] for x in (actions, events, rewards, conditions))
            states, beliefs, groups, masks, times = (x[on] for x in (states, beliefs, groups, masks, times))
            actions = actor.step(taken, now) if on.any() else actions
        rewards, tried, at_stake, choices = np.stack(record, axis=1)
        return Playout(rewards, tried, at_stake, choices.astype(np.int64))

    def _as_operator(
        self, beliefs: np.ndarray, states: np.ndarray, groups: np.ndarray, actions: np.ndarray
    ) -> np.ndarray:
        """How often the log took these actions in such a place. The operator's `beliefs` may read them."""
        bootstrap, own = self._bootstrap, states % self._study.model.n_states
        joint = beliefs * self._habits[actions]
        usual = joint.sum(axis=1) * bootstrap.tried.max(axis=0).sum(axis=0)[own]
        # Squared, the habit matters only where the log all but never broke it.
        tried = np.minimum(usual**2, bootstrap.tried[groups, actions, own])
        if not bootstrap.reads_actions:  # its twins may part the states that a short log's fit has merged
            taken = bootstrap.taken[actions, states]
            return np.minimum(tried, taken + taken**2 / FEW_TRIALS)
        beliefs[:] = normalized(joint + 1e-30)
        return tried

    def _step(
        self, states: np.ndarray, actions: np.ndarray, conditions: np.ndarray, random: Uniforms
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The next states, the symbols and the events."""
        corpus, n_states = self._study.corpus, self._model.n_states
        rows = (conditions * corpus.n_actions + actions) * n_states
        following = self._transition.at(rows + states, random.state)
        symbols = self._symbol.at(rows + following, random.symbol)
        possible = self._events[actions, symbols]
        stacked = possible + conditions[:, None] * len(corpus.events.action)
        probabilities = np.where(possible == UNKNOWN, 0, self._model.tables.reward[stacked, states[:, None]])
        return following, symbols, possible[np.arange(len(states)), _drawn(probabilities, random.event)]


class _LoggedSteps:
    """Draws what a model does not describe from the steps of its resampled log."""

    def __init__(self, study: Study, bootstrap: BootstrapModel) -> None:
        self._episodes = episodes = study.episodes
        corpus, steps, actions = study.corpus, bootstrap.pieces.steps, episodes.actions
        before, after = bootstrap.states[episodes.rows_before], bootstrap.states[: episodes.n_steps]
        self.masks = mask_numbers(episodes.allowed)
        self._by_action = any(smoothing.sharing for smoothing in study.trainer.smoothings)
        self._by_group = senses_groups(study.trainer.weights, corpus)
        self._rewards = _Pool(np.arange(episodes.n_steps), [corpus.steps], episodes.rewards)
        if episodes.clock:
            self._gaps = _Pool(steps, [actions, before], episodes.durations, FEW_STEPS)
        goes_on = np.append(episodes.times[1:] > 0, False)
        if episodes.masks:
            followed = steps[goes_on[steps]] if goes_on[steps].any() else steps
            self._next = _Pool(followed, [actions, self.masks, after], np.roll(self.masks, -1), FEW_STEPS)
        if corpus.channels:
            is_read = (goes_on | corpus.cells[: episodes.n_steps].any(axis=1))[steps]
            groups = corpus.step_conditions % corpus.conditions.n_groups
            keys = [after, actions * self._by_action, groups * self._by_group]
            self._readings = _Pool(steps[is_read] if is_read.any() else steps, keys, corpus.cells[:, 0])

    def durations(self, actions: np.ndarray, states: np.ndarray, random: np.ndarray) -> np.ndarray:
        clock = self._episodes.clock
        return clock.durations[self._gaps.draw([actions, states], random)] if clock else np.ones(len(actions))

    def readings(
        self, actions: np.ndarray, states: np.ndarray, groups: np.ndarray, random: np.ndarray
    ) -> np.ndarray:
        """As rows of `all_readings`."""
        if not hasattr(self, "_readings"):
            return np.zeros(len(states), np.int64)
        return self._readings.draw([states, actions * self._by_action, groups * self._by_group], random)

    def rewards(self, events: np.ndarray, rows: np.ndarray, random: np.ndarray) -> np.ndarray:
        episodes = self._episodes
        return episodes.rewards[rows if episodes.reward_is_read else self._rewards.draw([events], random)]

    def next_masks(
        self, actions: np.ndarray, states: np.ndarray, masks: np.ndarray, random: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Their numbers, and the actions that they allow."""
        episodes, steps = self._episodes, np.zeros(len(actions), np.int64)
        if episodes.masks:
            steps = (self._next.draw([actions, masks, states], random) + 1) % episodes.n_steps
        return self.masks[steps], episodes.allowed[steps]


class _Pool:
    """Draws a step with the same keys. Where too few have them all, the last keys are given up.

    The steps are sorted by `rank`, so that the same random number draws a like step for other keys.
    """

    def __init__(self, steps: np.ndarray, keys: list[np.ndarray], rank: np.ndarray, fewest: int = 1) -> None:
        self._sizes, self._fewest = [int(key.max()) + 2 for key in keys], fewest
        codes = self._codes([key[steps] for key in keys])
        order = np.lexsort((rank[steps], codes))
        self._steps, self._sorted = steps[order], codes[order]

    def draw(self, keys: list[np.ndarray], random: np.ndarray) -> np.ndarray:
        codes, low, high = (
            self._codes(keys),
            np.zeros(len(random), int),
            np.full(len(random), len(self._steps)),
        )
        for level in range(len(keys)):
            width = int(np.prod(self._sizes[level + 1 :]))
            first, last = (self._sorted.searchsorted((codes // width + end) * width) for end in (0, 1))
            is_enough = last - first >= (self._fewest if level else 1)
            low, high = np.where(is_enough, first, low), np.where(is_enough, last, high)
        return self._steps[low + (random * (high - low)).astype(int)]

    def _codes(self, keys: list[np.ndarray]) -> np.ndarray:
        """A key that no step has gets the last number."""
        places = [
            np.where(key < 0, size, key.astype(np.int64)) for key, size in zip(keys, self._sizes, strict=True)
        ]
        return np.ravel_multi_index(places, self._sizes, mode="clip")


def _drawn(weights: np.ndarray, random: np.ndarray) -> np.ndarray:
    totals = weights.cumsum(axis=1, dtype=float)
    return (totals > totals[:, -1:] * random[:, None]).argmax(axis=1)
