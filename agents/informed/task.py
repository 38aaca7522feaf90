"""A simulator with its time limit, checked, and sized up by random play."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np

from agents.core.envs import make_env
from agents.core.evaluation import Evaluation
from agents.core.spaces import space_to_json
from agents.informed.behavior import Exploration
from agents.informed.columns import MAX_SYMBOLS, Columns, state_rows
from agents.informed.episodes import Played, greedy_returns, play
from agents.informed.networks import Networks
from agents.planning.returns import effective_horizon
from agents.planning.sampling import trial_steps
from agents.planning.simulation import Simulation
from pomdp_gym.batch import model_arguments
from pomdp_gym.env import POMDPEnv
from pomdp_gym.generative import MAX_JOINT_ACTIONS, GenerativePOMDP
from pomdp_gym.model import POMDP

LEFT_OUT = 1e-4  # the share of the discount's weight that lies beyond the longest episode
MAX_LENGTH, UNLIMITED_LENGTH = 10_000, 1000  # the latter with neither a limit nor a discount
LIFE = 1.5  # the mean length of an episode of training, in units of 1 / (1 − discount)
FIRST_EPISODES, MAX_EPISODES, SAMPLE_STEPS = 32, 2048, 30_000  # of random play
SCOUTS, SCOUTING_STEPS = 128, 100


class Task:
    """`horizon` is the most steps that count. `limit` is the time limit, if it comes that soon."""

    def __init__(self, env: Any, rng: np.random.Generator) -> None:
        self.model, limit = _model_and_limit(env)
        _check(self.model, limit)
        self.simulation, self.env = Simulation(self.model), POMDPEnv(self.model)
        discount = self.model.discount
        counted = effective_horizon(discount, LEFT_OUT) if discount < 1 else limit or UNLIMITED_LENGTH
        self.horizon = min(counted, limit or MAX_LENGTH, MAX_LENGTH)
        self.limit = limit if limit == self.horizon else None

        self.random_length = len(self._wander(FIRST_EPISODES, rng).times) / FIRST_EPISODES
        sample = self._wander(
            int(np.clip(SAMPLE_STEPS / self.random_length, FIRST_EPISODES, MAX_EPISODES)), rng
        )
        self.observed = Columns.of_space(self.model.observation_space, sample.observations.numpy())
        self.hidden = Columns.of_states(state_rows(self.model, sample.states), self._rare_states(rng))

    def lengths(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """Where to cut episodes of training, so that a step is met about as often as it counts."""
        if self.model.discount == 1:
            return np.full(n, self.horizon)
        return np.minimum(rng.geometric((1 - self.model.discount) / LIFE, n), self.horizon)

    def evaluate(self, networks: Networks, episodes: int, seed: int) -> Evaluation:
        return greedy_returns(self.simulation, networks, episodes, self.horizon, seed)

    def _wander(self, n: int, rng: np.random.Generator) -> Played:
        throughout, survival = np.full(n, self.horizon), np.ones(self.model.n_actions)
        wandering = Exploration(self.simulation.actions, throughout, np.zeros(n), 0.0, survival, rng)
        return play(self.simulation, np.maximum(self.lengths(n, rng), min(self.horizon, 2)), wandering, rng)

    def _rare_states(self, rng: np.random.Generator) -> np.ndarray:
        """Rows of states that a good policy may reach, found by going on from those with unusual symbols."""
        if isinstance(self.model, POMDP):
            return state_rows(self.model, np.arange(self.model.n_states))
        simulation = self.simulation
        states, _ = simulation.starts(SCOUTS, rng)
        found = [state_rows(self.model, states)]
        for _ in range(min(self.horizon, SCOUTING_STEPS) - 1):
            allowed = simulation.allowed(states)
            steps = simulation.steps(states, (allowed + rng.random(allowed.shape)).argmax(axis=1), rng)
            if not len(states := steps.states[~steps.terminated]):
                break
            found.append(rows := state_rows(self.model, states))
            rarity = np.full(len(rows), 1 / SCOUTS)
            for column in rows.T[(rows % 1 == 0).all(axis=0)]:
                _, kinds, counts = np.unique(column, return_inverse=True, return_counts=True)
                rarity += 1 / counts[kinds]
            states = states[rng.choice(len(states), SCOUTS, p=rarity / rarity.sum())]
        return np.vstack(found)


def _model_and_limit(env: Any) -> tuple[Any, int | None]:
    if isinstance(env, GenerativePOMDP):
        env = POMDPEnv(env)
    elif isinstance(env, str | type):
        env = make_env(env)
    arguments = model_arguments(env) if isinstance(env, gym.Env) else None
    if arguments is None or "observe" in arguments:
        raise ValueError(
            f"InformedQ steps a model from its true states, so it needs a simulator or a table, or an env of "
            f"one with no wrapper but a time limit; found {env}"
        )
    return arguments["model"], arguments["max_episode_steps"]


def _check(model: GenerativePOMDP, limit: int | None) -> None:
    space_to_json(model.observation_space)  # refuses a space that is not made of arrays
    if not 2 <= model.n_actions <= MAX_JOINT_ACTIONS:
        raise ValueError(f"InformedQ takes 2 to {MAX_JOINT_ACTIONS:,} actions; found {model.n_actions:,}")
    if model.discount == 1 and (limit or 0) > MAX_LENGTH:
        raise ValueError(f"without a discount, InformedQ takes up to {MAX_LENGTH:,} steps; found {limit:,}")
    if not isinstance(model, POMDP):
        trial_steps(model)
    elif model.n_states > MAX_SYMBOLS:
        raise ValueError(
            f"InformedQ takes a table of up to {MAX_SYMBOLS:,} states, and this has {model.n_states:,}; "
            "give it as a simulator, as table=False does for ours, or plan in it with solve"
        )
