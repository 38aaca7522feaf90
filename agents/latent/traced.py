"""The belief under a fitted model, and a plan on it, as a step in torch, for `export`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.core.exporting.step import TracedStep, flattened, symbol_number, vector_preferences
from agents.latent.fitted import FittedModel
from agents.latent.sensors.channels import NO_READING, spans
from agents.planning.point_based import AlphaVectors


def traced_latent(agent: Any, fitted: FittedModel, plan: AlphaVectors, has_symbols: bool) -> TracedStep:
    start, transition, emission, _, sensors = map(torch.tensor, fitted.factors)
    vectors, choices = map(torch.tensor, plan)
    space, n_actions = agent.observation_space, len(transition)

    def step(memory: tuple, observation: Any, action: Tensor, reward: Tensor, first: Tensor) -> Any:
        (belief,), taken = memory, action - int(agent.action_space.start)
        seen = symbol_number(space, observation) if has_symbols else torch.zeros(1, dtype=torch.int64)
        if agent.previous_reward:
            belief = belief * _reward_likelihood(fitted, taken, seen, reward)
        belief = torch.where(first, start[seen], (belief @ transition[taken][0]) * emission[taken, seen])
        if fitted.channels:
            cells = _cells(fitted, flattened(space, observation))
            logs = sensors[torch.where(first, n_actions, taken), cells].sum(dim=0)
            belief = belief * (logs - logs.amax(dim=0)).clamp(min=-40).exp()
        belief = belief / belief.sum()
        return vector_preferences((belief @ vectors)[0], choices, n_actions), (belief,)

    return TracedStep(step, (start[:1],))


def _reward_likelihood(fitted: FittedModel, taken: Tensor, seen: Tensor, reward: Tensor) -> Tensor:
    """[1, K]. An event that never occurred is no evidence, and a missing reward gives NaN."""
    actions, symbols, classes = map(torch.tensor, fitted.events[:3])
    reward_class = (torch.tensor(fitted.reward_edges).float() < reward).sum()
    matches = ((actions == taken) & (symbols == seen) & (classes == reward_class)).float()[None]
    return matches @ torch.tensor(fitted.factors.reward) + (1 - matches.sum()) + 0 * reward


def _cells(fitted: FittedModel, readings: Tensor) -> Tensor:
    """`cells_of`, for all channels at once."""
    channels = fitted.channels
    weights, parents = np.zeros((2, len(channels), len(readings)))
    edges = np.full((len(channels), max(len(channel.edges) for channel in channels)), np.inf)
    for i, channel in enumerate(channels):
        weights[i, channel.parents] = 0 if channel.stands_in else -channel.slopes
        weights[i, channel.column], parents[i, channel.parents] = 1, 1
        edges[i, : len(channel.edges)] = channel.edges
    is_missing = readings.isnan()
    values = (torch.tensor(weights) * torch.where(is_missing, 0.0, readings)).sum(dim=1, keepdim=True)
    lacks_parent = (torch.tensor(parents > 0) & is_missing).any(dim=1)
    is_read = lacks_parent == torch.tensor([bool(channel.stands_in) for channel in channels])
    is_read &= ~is_missing[torch.tensor([int(channel.column) for channel in channels])]
    cells = torch.tensor([span.start for span in spans(channels)]) + (torch.tensor(edges) < values).sum(dim=1)
    return torch.where(is_read, cells, NO_READING)
