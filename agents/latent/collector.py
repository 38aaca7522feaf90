"""Playing episodes through the Gym API, and keeping all of them."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from agents.core.spaces import Symbols
from agents.latent.episodes import Episodes

LONGEST_EPISODE = 1000  # an env that never ends one is reset, so that the start is learned too
COLUMNS = {"actions": "B", "observations": "H", "rewards": "d"}  # with their type codes
COLUMNS |= {"lengths": "I", "terminated": "B", "first_observations": "H"}

Behavior = Callable[[array, np.random.Generator], Iterator[int]]
"""Gives an episode's actions. The array holds its observations so far, and grows after each action."""


class Collector:
    """Each episode seeds the env anew. So an open episode is restored by playing it again from its start."""

    def __init__(self, env: gym.Env, rng: np.random.Generator) -> None:
        self.env, self._rng, self._symbols = env, rng, Symbols(env.observation_space)
        space: Any = env.action_space
        self._first_action = int(space.start)
        self.action_names = tuple(str(self._first_action + action) for action in range(space.n))
        self.observation_names = tuple(map(str, range(self._symbols.count)))
        self._columns = {name: array(code) for name, code in COLUMNS.items()}
        self._rng_at_reset = rng.bit_generator.state
        self._episode: Iterator[None] | None = None
        self._open_steps = 0

    @property
    def n_steps(self) -> int:
        return len(self._columns["actions"]) + self._open_steps

    def collect(self, behavior: Behavior, until: int, cut: int) -> None:
        """Play until there are `until` steps. The episode that is open at step `cut` ends there."""
        try:
            if self._episode is None:
                self._rng.bit_generator.state, self._open_steps = self._rng_at_reset, 0
            while self.n_steps < until:
                self._episode = self._episode or self._play(
                    behavior, min(cut - self.n_steps, LONGEST_EPISODE)
                )
                for _ in range(until - self.n_steps):
                    next(self._episode)
                    if not self._open_steps:
                        self._episode = None
                        break
        except BaseException:
            self._episode = None  # an exception ends a generator; the next call plays the episode again
            raise

    def episodes(self) -> Episodes:
        """The finished episodes."""
        columns = {name: np.array(column) for name, column in self._columns.items()}
        return Episodes(**columns, action_names=self.action_names, observation_names=self.observation_names)

    def state_dict(self) -> dict[str, Any]:
        columns = {name: np.array(column) for name, column in self._columns.items()}
        return {"columns": columns, "rng": self._rng_at_reset, "open_steps": self._open_steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, column in self._columns.items():
            self._columns[name] = array(
                column.typecode, state["columns"][name].astype(column.typecode).tobytes()
            )
        self._rng_at_reset, self._open_steps, self._episode = state["rng"], state["open_steps"], None

    def _play(self, behavior: Behavior, most_steps: int) -> Iterator[None]:
        """One episode, which pauses after each step."""
        number, step = self._symbols.number, self.env.step
        actions, observations, rewards = array("B"), array("H"), array("d")
        observations.append(number(self.env.reset(seed=int(self._rng.integers(2**31)))[0]))
        for action in behavior(observations, self._rng):
            observation, reward, terminated, truncated, _ = step(action + self._first_action)
            actions.append(action)
            observations.append(number(observation))
            rewards.append(float(reward))
            self._open_steps += 1
            if terminated or truncated or self._open_steps == most_steps:
                break
            yield
        new: tuple = actions, observations[1:], rewards, [len(actions)], [bool(terminated)], observations[:1]
        for column, values in zip(self._columns.values(), new, strict=True):
            column.extend(values)
        self._rng_at_reset, self._open_steps = self._rng.bit_generator.state, 0
        yield
