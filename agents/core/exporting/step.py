"""What an agent gives in order to be exported, and the whole step that is built around it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from pomdp_gym.actions import ActionList

LAST_RESORT = -1e30  # the preference for an action that is taken only if masks leave no other


class TracedStep(NamedTuple):
    """An agent's tracker and policy in torch, for one episode. Its method `traced_step()` returns this.

    `step(memory, observation, action, reward, first)` gives the preferences [1, A] and the next memory. The
    observation and the action before it are the env's own, as tensors with a first axis of 1. Where `first`
    is set, the action and the reward stand for nothing. `step` may not branch on the values of tensors.
    For a `Box` of actions, the preferences are the means and then the log standard deviations.
    """

    step: Callable[..., tuple[Tensor, tuple[Tensor, ...]]]
    memory: tuple[Tensor, ...]  # before an episode
    temperature: float = 0.0
    by_parts: bool = False  # the preferences are for each part of an action, side by side


class WholeStep(nn.Module):
    """From flat, named tensors to the env's next action, its preferences and the next memory."""

    def __init__(self, agent: Any, takes_masks: bool) -> None:
        super().__init__()
        self.traced = TracedStep(*agent.traced_step())
        self.observation_space, space = agent.observation_space, agent.action_space
        self.parts = dict(leaves(self.observation_space))
        self.choice = _choice(agent, self.traced.by_parts)
        self.blank = torch.tensor(np.array([self.choice.example]))
        self.initial = tuple(each.detach().cpu().clone() for each in self.traced.memory)
        self.examples = {
            **{_input_name(path): example(part) for path, part in self.parts.items()},
            "action": self.blank.clone(),
            "reward": torch.zeros(1),
            "first": torch.ones(1, dtype=torch.bool),
        }
        if takes_masks and not isinstance(space, spaces.Box):
            self.examples["action_masks"] = torch.ones(1, self.choice.mask_size, dtype=torch.bool)
        if self.traced.temperature:
            self.examples["noise"] = torch.zeros(1, self.choice.noise_size)
        self.examples |= {f"memory_{i}": each.clone() for i, each in enumerate(self.initial)}
        self.outputs = ["next_action", "preferences", *(f"next_memory_{i}" for i in range(len(self.initial)))]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self.examples, inputs, strict=True))
        first = given["first"]
        observation = _assembled(self.observation_space, iter(inputs))
        memory = tuple(torch.where(first, each, given[f"memory_{i}"]) for i, each in enumerate(self.initial))
        action = torch.where(first, self.blank, given["action"])
        reward = torch.where(first, 0.0, given["reward"])
        preferences, memory = self.traced.step(memory, observation, action, reward, first)
        if "action_masks" in given:
            preferences = torch.where(self.choice.allowed(given["action_masks"]), preferences, -torch.inf)
        noise = self.traced.temperature * given["noise"] if "noise" in given else 0.0
        return self.choice.action(preferences, noise), preferences, *memory


def _choice(agent: Any, by_parts: bool) -> Any:
    if isinstance(space := agent.action_space, spaces.Box):
        return _Gaussian(space)
    return _ByParts(space) if by_parts else _Listed(getattr(agent, "action_list", None) or ActionList(space))


class _Listed:
    def __init__(self, actions: ActionList) -> None:
        self.values, self.places = torch.tensor(actions.values), torch.tensor(actions.places)
        self.example, self.mask_size, self.noise_size = actions.values[0], actions.mask_size, len(self.values)

    def allowed(self, masks: Tensor) -> Tensor:
        parts = [masks[:, places] for places in self.places.unbind(1)]
        return reduce(torch.logical_and, parts)

    def action(self, preferences: Tensor, noise: Any) -> Tensor:
        return self.values[(preferences + noise).argmax(dim=1)]


class _ByParts:
    def __init__(self, space: Any) -> None:
        self.example, highest = bounds(space)
        sizes = np.ravel(highest - self.example + 1)
        self.mask_size = self.noise_size = int(sizes.sum())
        # A short part repeats its last value, which an argmax then never prefers.
        values = np.minimum(np.arange(sizes.max()), sizes[:, None] - 1)
        self.places = torch.tensor(values + (sizes.cumsum() - sizes)[:, None])
        self.start = torch.tensor(self.example[None])

    def allowed(self, masks: Tensor) -> Tensor:
        return masks

    def action(self, preferences: Tensor, noise: Any) -> Tensor:
        return (preferences + noise)[0][self.places].argmax(dim=1).reshape(self.start.shape) + self.start


class _Gaussian:
    def __init__(self, space: spaces.Box) -> None:
        self.example, self.noise_size = space.low.astype(np.float32), space.low.size
        self.low, self.high = (
            torch.tensor(end[None], dtype=torch.float32) for end in (space.low, space.high)
        )

    def action(self, preferences: Tensor, noise: Any) -> Tensor:
        mean, log_std = preferences.chunk(2, dim=1)
        return (mean + log_std.exp() * noise).reshape(self.low.shape).clamp(self.low, self.high)


def leaves(space: Any, path: tuple = ()) -> Iterator[tuple[tuple, Any]]:
    """The parts of a space that are arrays, each after the keys that lead to it."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*path, key))
    else:
        yield path, space


def bounds(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The least and the largest value of each entry of a discrete space."""
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, np.int64), np.ones(space.shape, np.int64)
    start = np.array(space.start, np.int64)
    return start, start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1


def example(space: Any) -> Tensor:
    """A batch of one value. Symbols are int64, and other numbers keep their space's type."""
    value = np.zeros(space.shape, space.dtype) if isinstance(space, spaces.Box) else bounds(space)[0]
    return torch.tensor(value[None])


def flattened(space: Any, observation: Any) -> Tensor:
    """The numbers of one observation in a row of float64, with symbols counted from 0."""
    rows = []
    for path, part in leaves(space):
        row = reduce(getitem, path, observation).flatten().double()
        rows.append(row if isinstance(part, spaces.Box) else row - example(part).flatten())
    return torch.cat(rows)


def symbol_number(space: Any, observation: Any) -> Tensor:
    """[1]: as `Symbols` numbers a discrete observation."""
    sizes = np.concatenate([np.ravel(high - low + 1) for low, high in (bounds(p) for _, p in leaves(space))])
    strides = torch.tensor(sizes.prod() // sizes.cumprod())
    return (flattened(space, observation) * strides).sum(dim=0, keepdim=True).long()


def vector_preferences(values: Tensor, actions: Tensor, n_actions: int) -> Tensor:
    """[1, A], from the `values` of α-vectors [K] and their `actions`: each action's best value.

    Where actions tie, the first of the best vectors decides, as it does in `predict`.
    """
    every_action = torch.arange(n_actions)
    best = torch.where(actions == every_action[:, None], values, LAST_RESORT).amax(dim=1)
    chosen = actions[values.argmax(dim=0, keepdim=True)] == every_action
    return torch.where(chosen, best, best - 1e-6 * best.abs() - 1e-30)[None]


def _input_name(path: tuple) -> str:
    return ".".join(map(str, ("observation", *path)))


def _assembled(space: Any, parts: Iterator[Tensor]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _assembled(part, parts) for key, part in space.items()}
    return (
        tuple(_assembled(part, parts) for part in space) if isinstance(space, spaces.Tuple) else next(parts)
    )
