"""Trying several actions in the same state on the same random numbers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.informed.behavior import neighbors
from agents.informed.columns import observation_rows
from agents.informed.episodes import Played, action_rows
from agents.informed.networks import Networks
from agents.planning.simulation import Simulation


class Trials(NamedTuple):
    """[n, K] each. The first two actions are those that the network prefers."""

    actions: Tensor
    gaps: Tensor  # by which each trails the first in the network's advantages; inf if it is not allowed
    returns: Tensor  # the reward, and the discounted value of the belief that follows
    terminated: Tensor


@torch.no_grad()
def try_actions(
    simulation: Simulation, visits: Played, networks: Networks, count: int, rng: np.random.Generator
) -> Trials:
    """All actions if there are at most `count`, or else the best ones and neighbors of the very best."""
    model, q = simulation.model, networks.q
    preferences = q.preferences(visits.beliefs, visits.times)
    if simulation.has_masks:
        preferences = preferences.where(torch.from_numpy(simulation.allowed(visits.states)), -torch.inf)
    n, count = len(preferences), min(count, model.n_actions)
    best = preferences.topk(count if count == model.n_actions else count // 2, dim=1).indices
    others = neighbors(simulation.actions, best[:, :1].expand(n, count - best.shape[1]).numpy(), rng)
    actions = torch.cat([best, torch.from_numpy(others)], dim=1)
    gaps = preferences.gather(1, best[:, :1]) - preferences.gather(1, actions)
    actions = actions.where(gaps < torch.inf, best[:, :1])

    steps = simulation.retries(visits.states, actions.numpy(), rng)
    seen = np.stack([observation_rows(model.observation_space, step.observations) for step in steps], axis=1)
    taken = action_rows(simulation.actions).index_select(0, actions.flatten())
    beliefs = networks.filter.branches(taken, torch.from_numpy(seen).flatten(0, 1), visits.memories)
    times = (visits.times + 1).repeat_interleave(count)
    rewards = torch.from_numpy(np.stack([step.rewards for step in steps], axis=1)).float()
    terminated = torch.from_numpy(np.stack([step.terminated for step in steps], axis=1))
    values = q.values(q(beliefs, times), times)
    if networks.limit is not None:
        values = values * (times < networks.limit)
    return Trials(actions, gaps, rewards + model.discount * values.view(n, count) * ~terminated, terminated)
