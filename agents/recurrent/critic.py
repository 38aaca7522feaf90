"""The seam for a critic of your own, and the asymmetric critic that is built on it."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from agents.recurrent.auxiliary import AuxiliarySpec
from agents.recurrent.layers import head


class Critic(nn.Module, ABC):
    """The values from which A2C and PPO compute advantages. It is trained and saved with the agent.

    Its last layer should be linear, since the agent rescales and centers the values there.
    `privileged = True` gives it the true states, and labels the run.
    """

    privileged: bool = False

    def __init__(self, spec: AuxiliarySpec) -> None:
        super().__init__()
        self.spec = spec

    @abstractmethod
    def forward(self, i_states: Tensor, state_features: Tensor) -> Tensor:
        """A value for each row of [N, spec.i_state_size] and [N, spec.state_size]."""


class StateCritic(Critic):
    """Reads the history and the true state together, which keeps it unbiased (Baisero and Amato, 2022)."""

    privileged = True

    def __init__(self, spec: AuxiliarySpec) -> None:
        super().__init__(spec)
        self.net = head(spec.i_state_size + spec.state_size, [spec.i_state_size], 1)

    def forward(self, i_states: Tensor, state_features: Tensor) -> Tensor:
        return self.net(torch.cat([i_states, state_features], dim=1))
