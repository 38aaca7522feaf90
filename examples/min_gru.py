"""A linear memory of your own: the minimal GRU, which runs a whole sequence as one scan.

PYTHONPATH=examples pomdp-gym bench --cell min_gru:MinGRU
"""

import torch
from torch import nn

from agents.memory import Memory, check_memory, linear_scan


class MinGRU(Memory):
    def __init__(self, input_size, hidden_size):
        super().__init__(input_size, hidden_size)
        self.gate = nn.Linear(input_size, hidden_size)
        self.proposal = nn.Linear(input_size, hidden_size)

    def initial_state(self, n):
        return self.gate.bias.new_zeros(n, self.hidden_size)

    def step(self, x, h):
        h = torch.lerp(h, self.proposal(x), self.gate(x).sigmoid())
        return h, h

    def unroll(self, xs, h):
        z = self.gate(xs).sigmoid()
        hs = linear_scan(1 - z, z * self.proposal(xs), h)
        return hs, hs[-1]


if __name__ == "__main__":
    check_memory(MinGRU)
