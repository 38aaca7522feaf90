"""pomdp-py's POMCP on its own RockSample model, playing in our env. It needs the extra `benchmark`."""

import contextlib
import io
import random
import time
from typing import Any

import numpy as np
import pomdp_py
from pomdp_py.problems.rocksample import rocksample_problem as theirs

from pomdp_gym.domains.rock_simulator import RockSample

PARTICLES = 1000
QUALITIES = (None, "good", "bad")


class Peer:
    """Keeps its tree between steps. Its particles are drawn from the exact belief, so it never runs out."""

    def __init__(
        self, model: RockSample, simulations: int, seed: int, depth: int = 12, exploration: float = 10
    ) -> None:
        random.seed(seed)
        self.model, self.rng, self.simulations_run = model, np.random.default_rng([seed, 2]), 0
        self.settings = {"max_depth": depth, "num_sims": simulations, "exploration_const": exploration}
        checks = map(theirs.CheckAction, range(len(model.sites)))
        moves = theirs.MoveSouth, theirs.MoveNorth, theirs.MoveEast, theirs.MoveWest  # its y points south
        self.actions = [*moves, theirs.SampleAction(), *checks]

    def predict(self, observation: int, state: Any = None) -> tuple[int, Any]:
        model = self.model
        if state is None:
            belief = model.tracker.start([observation])
            sites = {(x, y): rock for rock, (x, y) in enumerate(model.sites.tolist())}
            particles = self._particles(belief[0])
            agent = theirs.RockSampleProblem(
                model.size, len(sites), particles.random(), sites, particles
            ).agent
            planner = pomdp_py.POMCP(
                **self.settings,
                discount_factor=model.discount,
                rollout_policy=agent.policy_model,
                num_visits_init=1,
            )
        else:
            agent, planner, belief, action = state
            belief = model.tracker.update(belief, [action], [observation])
            step = self.actions[action], theirs.Observation(QUALITIES[observation])
            agent.update_history(*step)
            try:
                with contextlib.redirect_stdout(io.StringIO()):
                    planner.update(agent, *step)
            except ValueError:  # its search never met this observation
                agent.tree = None
            agent.set_belief(self._particles(belief[0]))
        self.began = time.process_time()
        action = self.actions.index(planner.plan(agent))
        self.simulations_run += planner.last_num_sims
        return action, (agent, planner, belief, action)

    def _particles(self, belief: np.ndarray) -> pomdp_py.Particles:
        good = self.rng.random((PARTICLES, len(belief) - 2)) < belief[2:]
        place = int(belief[0]), int(belief[1])
        return pomdp_py.Particles(
            [theirs.State(place, row) for row in np.where(good, "good", "bad").tolist()]
        )
