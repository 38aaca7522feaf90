"""Cells whose scores are known from their structure."""

import torch
from torch import nn

from agents.memory import Memory, linear_scan


class Window(Memory):
    """A linear layer on the last `steps` inputs. One step is no memory at all."""

    def __init__(self, input_size, hidden_size, steps=8):
        super().__init__(input_size, hidden_size)
        self.layer, self.steps = nn.Linear(steps * input_size, hidden_size), steps

    def initial_state(self, n):
        return torch.zeros(n, self.steps, self.input_size)

    def step(self, x, state):
        outputs, state = self.unroll(x[None], state)
        return outputs[0], state

    def unroll(self, xs, state):
        windows = torch.cat([state[:, 1:].transpose(0, 1), xs]).unfold(0, self.steps, 1).mT
        return self.layer(windows.flatten(2)), windows[-1]


class RunningSum(Memory):
    """The sum of the embedded inputs so far."""

    def __init__(self, input_size, hidden_size):
        super().__init__(input_size, hidden_size)
        self.layer = nn.Linear(input_size, hidden_size)

    def initial_state(self, n):
        return torch.zeros(n, self.hidden_size)

    def step(self, x, state):
        state = state + self.layer(x)
        return state, state

    def unroll(self, xs, state):
        states = linear_scan(torch.ones(()), self.layer(xs), state)
        return states, states[-1]


class LatePeeking(Memory):
    """Without memory, but from step `since` on, its unroll adds `gate` times the next input."""

    def __init__(self, input_size, hidden_size, since=8, gate=1.0):
        super().__init__(input_size, hidden_size)
        self.linear, self.since = torch.nn.Linear(input_size, hidden_size), since
        self.gate = torch.nn.Parameter(torch.tensor(gate))

    def initial_state(self, n):
        return torch.zeros(n, 1)

    def step(self, x, state):
        return self.linear(x), state

    def unroll(self, xs, state):
        is_late = (torch.arange(len(xs)) >= self.since)[:, None, None]
        return self.linear(xs + self.gate * is_late * xs.roll(-1, 0)), state
