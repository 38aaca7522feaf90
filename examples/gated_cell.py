"""A memory of your own: a cell with a single gate.

PYTHONPATH=examples pomdp-gym train --env Shopping --steps 250000 --cell gated_cell:GatedCell
"""

import torch
from torch import nn

from agents.memory import Memory, check_memory


class GatedCell(Memory):
    """Each unit keeps a share of its value, and takes the rest from a proposal."""

    def __init__(self, input_size, hidden_size, keep_bias=1.0):
        super().__init__(input_size, hidden_size)
        self.from_input = nn.Linear(input_size, 2 * hidden_size)
        self.from_state = nn.Linear(hidden_size, 2 * hidden_size, bias=False)
        self.initial = nn.Parameter(torch.zeros(hidden_size))
        self.keep_bias = keep_bias
        nn.init.normal_(self.from_input.weight, std=0.5)  # large enough for one symbol to move the state

    def initial_state(self, n):
        return self.initial.expand(n, -1)

    def step(self, x, state):
        gate, proposal = (self.from_input(x) + self.from_state(state)).chunk(2, dim=1)
        state = torch.lerp(proposal.tanh(), state, torch.sigmoid(gate + self.keep_bias))
        return state, state


if __name__ == "__main__":
    check_memory(GatedCell)
