"""How the agent acts while it collects: in legs that follow the plan, seek a rare state, or act at random."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np

from agents.latent.collector import OpenEpisode, unpacked
from agents.latent.parameters import normalized
from agents.latent.tracker import FittedBelief
from agents.planning.plan import best_allowed
from agents.planning.point_based import AlphaVectors, DenseModel, best_action

GOALS, ROUTE_DISCOUNT, ROUTE_SWEEPS = 64, 0.95, 40
PLANNED_LEGS = 0.3  # the share of legs that follow the plan, in an episode that explores
PLANNED_STEPS, RANDOM_ACTIONS = 15, 2.3  # the means for a leg of each kind


class Routes(NamedTuple):
    """Some latent states, and the action values of reaching each."""

    goals: np.ndarray  # [G]
    values: np.ndarray  # [G, K, A]
    trials: np.ndarray  # [G, A]: the probability of trying each action on arrival


def find_routes(
    model: DenseModel, tried: np.ndarray, available: np.ndarray, rng: np.random.Generator
) -> Routes:
    """Draw goals, favoring `available` actions that were seldom `tried` [A, K], and solve each as an MDP."""
    novelty = available * (tried.sum(axis=0) > 0.5) / (tried + 3) + 1e-12
    goals = rng.choice(tried.shape[1], GOALS, p=normalized(novelty.sum(axis=0)))
    step = ROUTE_DISCOUNT * model.going_on()
    values = np.zeros((tried.shape[1], GOALS), np.float32)
    for _ in range(ROUTE_SWEEPS):
        values[goals, np.arange(GOALS)] = 1
        action_values = step @ values
        values = action_values.max(axis=0)
    return Routes(goals, np.ascontiguousarray(action_values.T), normalized(novelty.T[goals]))


class Explorer(NamedTuple):
    """`act` is a behavior for the collector."""

    tracker: FittedBelief
    n_actions: int
    plan: AlphaVectors
    routes: Routes
    exploiting: float  # the share of episodes whose legs all follow the plan

    def act(self, episode: OpenEpisode, rng: np.random.Generator) -> Iterator[int]:
        belief = self.tracker.first_of(episode.observations[0])
        exploiting = rng.random() < self.exploiting
        while True:
            leg = self._follow_plan if exploiting or rng.random() < PLANNED_LEGS else self._seek
            for action in leg(episode, belief, rng):
                yield action
                step = episode.actions[-1], episode.observations[-1], episode.rewards[-1]
                self.tracker.advance_one(belief, *step)

    def _best(self, episode: OpenEpisode, belief: np.ndarray, policy: AlphaVectors) -> int:
        best = best_action(belief, *policy)
        if not episode.forbidden[-1]:
            return best
        allowed = unpacked(episode.forbidden[-1:], self.n_actions)
        return int(best_allowed(np.array([best]), allowed, belief[None], *policy)[0])

    def _follow_plan(
        self, episode: OpenEpisode, belief: np.ndarray, rng: np.random.Generator
    ) -> Iterator[int]:
        for _ in range(rng.geometric(1 / PLANNED_STEPS)):
            yield self._best(episode, belief, self.plan)
        yield from _held_action(self.n_actions, rng)

    def _seek(self, episode: OpenEpisode, belief: np.ndarray, rng: np.random.Generator) -> Iterator[int]:
        """Go to a goal, try an action there, and look around."""
        route = rng.integers(len(self.routes.goals))
        goal, values, trials = (table[route] for table in self.routes)
        policy = AlphaVectors(values, np.arange(self.n_actions))
        for _ in range(rng.integers(10, 40)):
            if belief[goal] > 0.4:
                yield int(trials[:-1].cumsum().searchsorted(rng.random()))
                break
            yield self._best(episode, belief, policy)
        for _ in range(rng.geometric(1 / (1 + RANDOM_ACTIONS)) - 1):
            yield from _held_action(self.n_actions, rng)


def wander(n_actions: int, rng: np.random.Generator) -> Iterator[int]:
    """The actions of an episode before there is a model."""
    while True:
        yield from _held_action(n_actions, rng)


def _held_action(n_actions: int, rng: np.random.Generator) -> Iterator[int]:
    """One random action, usually once but now and then many times, which carries it down a corridor."""
    return repeat(int(rng.random() * n_actions), min(rng.zipf(2.5), 12))
