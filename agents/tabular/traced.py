"""A table as a step in torch, for `export`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.core.exporting.step import TracedStep, symbol_number
from agents.tabular.agent_state import StateUpdate
from agents.tabular.policies import with_exact_ties


def traced_table(agent: Any, memory: StateUpdate) -> TracedStep:
    q, first_action = torch.tensor(with_exact_ties(agent.q)), int(agent.action_space.start)
    update = memory._replace(table=torch.tensor(np.array(memory.table)))  # type: ignore[arg-type]
    initial = torch.tensor(memory.initial)

    def step(state: tuple, observation: Any, action: Tensor, reward: Tensor, first: Tensor) -> Any:
        (phase, z), seen = state, symbol_number(agent.observation_space, observation)
        z = torch.where(first, initial[seen], update.after(z, seen, action - first_action))
        return q[phase, z], ((phase + 1) % agent.period, z)

    return TracedStep(step, tuple(torch.zeros(2, 1, dtype=torch.int64)), agent.temperature)
