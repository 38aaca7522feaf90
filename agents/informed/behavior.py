"""How actions are chosen while learning. That decides only which states are met, since each gets trials."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from agents.core.agent import TrackedState
from agents.core.rules import RuleAgent
from agents.informed.episodes import Moment
from agents.planning.simulation import Simulation
from pomdp_gym.actions import ActionList

MAX_HOLD = 20  # steps
WANDERING_RATE = 0.2  # of holds


@dataclass
class Exploration:
    """An episode first wanders at random, and then follows the preferences with Boltzmann noise.

    Now and then it changes its action and holds it, to get somewhere new. Wandering and holding avoid an
    action as far as it tends to end the episode, for then there is nothing more to see.
    """

    actions: ActionList
    wandering: np.ndarray  # [n], steps
    hold_rates: np.ndarray  # [n]
    temperature: float
    survival: np.ndarray  # [A], the share of each action's trials that did not terminate
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._held, self._until = np.zeros((2, len(self.wandering)), np.int64)

    def __call__(self, now: Moment) -> np.ndarray:
        episodes, rng, allowed = now.episodes, self.rng, now.preferences > -np.inf
        wanders = now.time < self.wandering[episodes]
        gumbel = -np.log(rng.standard_exponential(allowed.shape, np.float32) + 1e-30)
        scores = now.preferences + self.temperature * gumbel
        scores[wanders] = np.where(allowed[wanders], np.log(self.survival) + gumbel[wanders], -np.inf)
        chosen = scores.argmax(axis=1)

        changed = neighbors(self.actions, chosen, rng)
        rates = np.where(wanders, WANDERING_RATE, self.hold_rates[episodes]) * self.survival[changed]
        begins = (self._until[episodes] <= now.time) & (rng.random(len(episodes)) < rates)
        self._held[episodes[begins]] = changed[begins]
        self._until[episodes[begins]] = now.time + MAX_HOLD ** (rng.random(begins.sum()) ** 2)  # mostly short
        held = self._held[episodes]
        return np.where(
            (self._until[episodes] > now.time) & allowed[np.arange(len(held)), held], held, chosen
        )


class Following:
    """The actions of a person's rule."""

    _state: TrackedState
    _episodes: np.ndarray

    def __init__(self, rule: RuleAgent, simulation: Simulation) -> None:
        self.rule, self.simulation = rule, simulation

    def __call__(self, now: Moment) -> np.ndarray:
        state = None
        if now.time:
            kept = np.searchsorted(self._episodes, now.episodes)
            rules = [self._state.beliefs[i] for i in kept]
            state = TrackedState(rules, self._state.actions[kept], self._state.times[kept], now.rewards)
        masks = self.simulation.masks(now.states)
        actions, self._state = self.rule.predict(now.observations, state, False, action_masks=masks)
        self._episodes = now.episodes
        chosen = np.ravel_multi_index(actions.reshape(len(actions), -1).T, self.simulation.actions.sizes)
        if (forbidden := now.preferences[np.arange(len(chosen)), chosen] == -np.inf).any():
            raise ValueError(
                f"the masks forbid the action {actions[forbidden][0]}, which {self.rule.name} took; "
                "a rule gets them if its start and step take action_masks="
            )
        return chosen


def neighbors(actions: ActionList, positions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each action, with one of its parts changed at random."""
    parts = rng.integers(len(actions.sizes), size=positions.shape)
    sizes, strides = actions.sizes[parts], (len(actions.values) // actions.sizes.cumprod())[parts]
    old = positions // strides % sizes
    new = (old + rng.integers(1, np.maximum(sizes, 2))) % sizes
    return positions + (new - old) * strides
