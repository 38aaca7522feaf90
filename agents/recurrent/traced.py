"""A deep agent's policy as a step in torch, for `export`."""

import copy
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from agents.core.envs import normalization
from agents.core.exporting.step import TracedStep
from agents.memory.states import tensors_of
from agents.recurrent.actions import ContinuousActions, FactoredActions, symbol_ranges


def traced_network(agent: Any) -> TracedStep:
    left_out = {id(part): None for part in agent.policy.training_state()}
    policy = copy.deepcopy(agent.policy, left_out).cpu().eval().requires_grad_(False)
    scaling = normalization(agent)

    def step(memory: tuple, observation: Any, action: Tensor, reward: Tensor, first: Tensor) -> Any:
        codes = policy.encoder.codes_of_tensors(_normalized(observation, scaling) if scaling else observation)
        previous = policy.previous(_held(policy.actions, action), reward, first)
        inputs = torch.cat([policy.features(codes), previous], dim=1)
        i_states, state = policy.dynamics.step(inputs, policy.layout.state(memory))
        return policy.action_outputs(i_states), tuple(tensors_of(state))

    memory = tuple(tensors_of(policy.dynamics.initial_state(1)))
    temperature = 0.0 if policy.architecture.greedy else 1.0
    return TracedStep(step, memory, temperature, by_parts=isinstance(policy.actions, FactoredActions))


def _held(actions: Any, action: Tensor) -> Tensor:
    """`actions.from_env`, on a tensor."""
    if isinstance(actions, ContinuousActions):
        return action.reshape(1, -1)
    if isinstance(actions.space, spaces.Discrete) and not isinstance(actions, FactoredActions):
        return action - int(actions.space.start)
    sizes, starts = symbol_ranges(actions.space)
    symbols = action.reshape(1, -1) - torch.tensor(starts)
    if isinstance(actions, FactoredActions):
        return symbols
    return (symbols * torch.tensor(sizes.prod() // sizes.cumprod())).sum(dim=1)


def _normalized(observation: Any, scaling: Any, moments: Any = None) -> Any:
    """As a `VecNormalize` shows it."""
    if isinstance(moments := moments or scaling.obs_rms, dict):
        return observation | {
            key: _normalized(observation[key], scaling, each) for key, each in moments.items()
        }
    deviation = torch.tensor(np.sqrt(moments.var + scaling.epsilon))
    return ((observation - torch.tensor(moments.mean)) / deviation).clamp(-scaling.clip_obs, scaling.clip_obs)
