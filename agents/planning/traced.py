"""A plan and a controller as steps in torch, for `export`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.core.exporting.step import TracedStep, vector_preferences


def traced_plan(plan: Any) -> TracedStep:
    model, numbering = plan.model, plan.tracker.numbering
    rows = [model.outcomes_of(action) for action in range(model.n_actions)]
    sources, targets, symbols = (
        _padded([getattr(row, name).astype(np.int64) for row in rows])
        for name in ("state", "next_state", "observation")
    )
    probabilities = _padded([row.probability * ~row.terminal for row in rows])
    first_states, first_symbols, first_probabilities = map(torch.tensor, model.start_outcomes)
    stages = [(plan.vectors, plan.actions), *plan.later]
    # A stage with fewer vectors repeats its last one.
    vectors, choices = (_padded(list(each), mode="edge") for each in zip(*stages, strict=True))
    env_actions, nothing = (
        torch.tensor(numbering.env_actions),
        torch.zeros(model.n_states, dtype=torch.float64),
    )

    def step(memory: tuple, observation: Tensor, action: Tensor, reward: Tensor, first: Tensor) -> Any:
        (belief, time), seen = memory, _own_symbol(numbering, observation, first)
        own = env_actions == action
        taken = own.long().argmax(dim=0, keepdim=True)
        weights = belief[sources[taken][0]] * probabilities[taken][0] * (symbols[taken][0] == seen)
        later = nothing.scatter_add(0, targets[taken][0], weights) * own.any()
        opening = nothing.scatter_add(0, first_states.long(), first_probabilities * (first_symbols == seen))
        belief = torch.where(first, opening, later)
        belief = belief / belief.sum()
        stage: Any = time.clamp(max=len(stages) - 1) if plan.later else slice(1)
        values = (belief[None] @ vectors[stage][0])[0]
        return vector_preferences(values, choices[stage][0], model.n_actions), (belief, time + 1)

    return TracedStep(step, (nothing, torch.zeros(1, dtype=torch.int64)))


def traced_controller(controller: Any) -> TracedStep:
    numbering, start = controller.tracker.numbering, torch.tensor(controller.start)
    # The last symbol means "nothing yet", and starts again.
    successors = torch.cat(
        [torch.tensor(controller.successors), start[-1].expand(len(controller.actions), 1)], 1
    )
    table = torch.tensor(controller.preferences(np.arange(len(controller.actions)), None, None))

    def step(memory: tuple, observation: Tensor, action: Tensor, reward: Tensor, first: Tensor) -> Any:
        seen = _own_symbol(numbering, observation, first)
        node = torch.where(first, start[seen], successors[memory[0], seen])
        return torch.where(seen < 0, -torch.inf, table[node]), (node,)

    return TracedStep(step, (torch.zeros(1, dtype=torch.int64),))


def _own_symbol(numbering: Any, observation: Tensor, first: Tensor) -> Tensor:
    index = observation - numbering.first_observation
    return torch.where(
        first, torch.tensor(numbering.openings)[index], torch.tensor(numbering.observations)[index]
    )


def _padded(arrays: list[np.ndarray], mode: Any = "constant") -> Tensor:
    """Stacked, after their last axes are brought to the same length."""
    most = max(array.shape[-1] for array in arrays)
    widths = [[(0, 0)] * (array.ndim - 1) + [(0, most - array.shape[-1])] for array in arrays]
    return torch.tensor(np.stack([np.pad(*pair, mode) for pair in zip(arrays, widths, strict=True)]))
