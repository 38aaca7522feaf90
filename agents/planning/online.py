"""A planner that searches from its belief before each action, and so needs no table."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from agents.core.agent import TrackerAgent
from agents.core.lookup import find_time_limit, find_view
from agents.planning.belief import ExactBelief, space_of
from agents.planning.expanders import source_for
from agents.planning.limits import MAX_HORIZON, MAX_SIMULATIONS
from agents.planning.particles import ParticleBelief
from agents.planning.returns import effective_horizon
from agents.planning.tree import search
from pomdp_gym._checks import whole_number
from pomdp_gym.env import Model, POMDPEnv

DEFAULT_SIMULATIONS = 2000
LEFT_OUT = 0.05  # the share of the discount's weight that lies beyond the default depth
DEFAULT_DEPTH, MAX_DEPTH = 100, 10_000  # without a discount, and at most


class OnlinePlanner(TrackerAgent):
    """Best-first search in a tree of beliefs, in the manner of AEMS, for any model.

    A simulation tries one action at one belief, or is one rollout. `horizon` is the length of an episode, by
    default the time limit of the env that `evaluate` plays. The search looks at most `depth` steps ahead.
    `particles` is the size of the belief, where the model has no exact one.
    """

    max_batch = 1  # a batch of episodes would save nothing, and go on planning for those that have ended

    def __init__(
        self,
        model: Model,
        simulations: int = DEFAULT_SIMULATIONS,
        seed: int = 0,
        *,
        horizon: int | None = None,
        depth: int | None = None,
        particles: int = 1000,
    ) -> None:
        env = POMDPEnv(model)
        self.model: Any = model
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.simulations = whole_number("simulations", simulations, most=MAX_SIMULATIONS)
        self.seed = whole_number("seed", seed, least=0)
        self.horizon = None if horizon is None else whole_number("horizon", horizon, most=MAX_HORIZON)
        if depth is None:
            discounted = model.discount < 1
            depth = min(effective_horizon(model.discount, LEFT_OUT) if discounted else DEFAULT_DEPTH, 1000)
        self.depth = whole_number("depth", depth, most=MAX_DEPTH)
        self.simulations_run = 0
        self._source = source_for(model, self.depth, self.simulations, whole_number("particles", particles))
        self.tracker = self._source.tracker
        self._reseed()

    def for_env(self, env: Any) -> Self:
        """A planner for `env` and its time limit, whose random numbers start again from the seed."""
        planner = super().for_env(env)
        planner._reseed()
        planner.horizon = min(filter(None, (self.horizon, find_time_limit(env))), default=None)
        if isinstance(planner.tracker, ExactBelief):  # which has matched the env by its names
            planner.action_list = planner.tracker.numbering.actions
        elif (view := find_view(env)) != "observation":
            raise ValueError(f"this env shows the {view}; the online planner needs its own observations")
        elif (env.observation_space, env.action_space) != (self.observation_space, self.action_space):
            raise ValueError(f"this env's spaces differ from those of the planner's model, {self.model}")
        return planner

    def preferences(self, beliefs: Any, times: np.ndarray, allowed: np.ndarray) -> np.ndarray:
        best = list(map(self._search, beliefs, times.tolist(), allowed))
        return np.equal.outer(best, np.arange(self.model.n_actions))

    def _search(self, belief: Any, time: int, allowed: np.ndarray) -> int:
        steps_left = min(self.depth, max(self.horizon - time, 1)) if self.horizon else self.depth
        expand, root = self._source.root(belief, steps_left, self._rng)
        action, done = search(expand, root, allowed, self.model.discount, steps_left, self.simulations)
        self.simulations_run += done
        return action

    def _reseed(self) -> None:
        # The key keeps this stream apart from that of an env with the same seed.
        sequence = np.random.SeedSequence(self.seed, spawn_key=(int.from_bytes(b"plan"),))
        self._rng = np.random.default_rng(sequence)
        if isinstance(self.tracker, ParticleBelief):
            self.tracker = self.tracker.drawing_from(self._rng)

    def _space_of(self, observation: Any) -> Any:
        space = self.observation_space
        return space_of(observation, space) if isinstance(self.tracker, ExactBelief) else space
