"""Playing episodes side by side, and keeping all that learning needs of each step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.core.evaluation import Evaluation
from agents.core.spaces import mapped
from agents.informed.columns import observation_rows
from agents.informed.filter import NO_ACTION
from agents.informed.networks import Networks
from agents.planning.simulation import Simulation
from pomdp_gym.actions import ActionList


class Moment(NamedTuple):
    """The episodes that are still running at one step."""

    time: int
    episodes: np.ndarray
    states: np.ndarray
    observations: Any
    rewards: np.ndarray  # of the step before
    preferences: np.ndarray  # [n, A]; -inf for an action that is not allowed


class Played(NamedTuple):
    """A row for each step. The episodes lie end to end."""

    times: Tensor
    states: np.ndarray
    previous: Tensor  # the action that led here, as a row of numbers
    observations: Tensor
    memories: Tensor
    beliefs: Tensor

    @classmethod
    def joined(cls, parts: list[Played]) -> Played:
        columns: Any = zip(*parts, strict=True)
        return cls._make(
            torch.cat(each) if torch.is_tensor(each[0]) else np.concatenate(each) for each in columns
        )

    def rows(self, chosen: np.ndarray) -> Played:
        index = torch.from_numpy(chosen)
        picked: list[Any] = [c.index_select(0, index) if torch.is_tensor(c) else c[chosen] for c in self]
        return Played(*picked)


Behavior = Callable[[Moment], np.ndarray]


def play(
    simulation: Simulation,
    lengths: np.ndarray,
    behavior: Behavior,
    rng: np.random.Generator,
    networks: Networks | None = None,
) -> Played:
    """An episode for each of `lengths`. Without `networks`, all allowed actions are preferred alike."""
    visits, episodes, _ = zip(*_steps(simulation, lengths, behavior, rng, networks), strict=True)
    return Played.joined(list(visits)).rows(np.argsort(np.concatenate(episodes), kind="stable"))


def greedy_returns(simulation: Simulation, networks: Networks, n: int, horizon: int, seed: int) -> Evaluation:
    """As `evaluate` would give them, but far faster on a simulator that is not batched."""
    rng, returns = np.random.default_rng(seed), np.zeros((2, n))
    steps = _steps(simulation, np.full(n, horizon), lambda now: now.preferences.argmax(axis=1), rng, networks)
    for time, (_, episodes, rewards) in enumerate(steps):
        returns[:, episodes] += networks.discount**time * rewards, rewards
    return Evaluation(returns[0], returns[1], networks.discount, horizon)


@torch.no_grad()
def _steps(
    simulation: Simulation,
    lengths: np.ndarray,
    behavior: Behavior,
    rng: np.random.Generator,
    networks: Networks | None,
) -> Iterator[tuple[Played, np.ndarray, np.ndarray]]:
    """At each time, what the running episodes meet, their numbers, and the rewards that they then get."""
    n, values = len(lengths), action_rows(simulation.actions)
    states, observations = simulation.starts(n, rng)
    episodes, rewards, previous = np.arange(n), np.zeros(n), torch.full((n, values.shape[1]), NO_ACTION)
    memories = torch.zeros(n, 0)
    if networks is not None:
        memories = networks.filter.memory.initial_state(n)
    for time in range(lengths.max()):
        seen = torch.from_numpy(observation_rows(simulation.model.observation_space, observations))
        times = torch.full((len(episodes),), time)
        if networks is None:
            beliefs, preferences = memories, np.zeros((len(episodes), len(values)), np.float32)
        else:
            beliefs, memories = networks.filter.step(previous, seen, memories)
            preferences = networks.q.preferences(beliefs, times).numpy()
        if simulation.has_masks:
            preferences = np.where(simulation.allowed(states), preferences, -np.inf)
        visits = Played(times, states, previous, seen, memories, beliefs)
        actions = behavior(Moment(time, episodes, states, observations, rewards, preferences))
        states, observations, rewards, terminated = simulation.steps(states, actions, rng)
        yield visits, episodes, rewards
        if not len(on := np.flatnonzero(~terminated & (time + 1 < lengths[episodes]))):
            break
        episodes, states, rewards = episodes[on], states[on], rewards[on]
        observations = mapped(partial(np.take, indices=on, axis=0), observations)
        previous = values.index_select(0, torch.from_numpy(actions[on]))
        memories = memories.index_select(0, torch.from_numpy(on))


def action_rows(actions: ActionList) -> Tensor:
    return torch.tensor(actions.values.reshape(len(actions.values), -1))
