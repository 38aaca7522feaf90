"""A memory that learns the posterior of the state."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from agents.informed.columns import Columns, observation_rows
from agents.memory import LSTM
from agents.memory.kernels import lstm_branches
from pomdp_gym.trackers import Tracker

NO_ACTION = -1  # before an episode's first observation
EMBEDDING = 48
MAX_PRODUCTS = 256  # of an action's code with an observation's
LEAST_DEVIATION = 0.01  # as a share of a column's spread
GAIN = 2.0  # of the head, since an LSTM's outputs are small
MAX_LOGIT = 30.0


class Filter(nn.Module):
    """An LSTM that is trained only to predict each column of the true state.

    Its beliefs are those predictions: a probability for each value of a symbol, and a mean and a deviation
    for a real number. Their meaning stays the same while the LSTM learns, so their values stay valid.
    """

    def __init__(self, acted: Columns, observed: Columns, hidden: Columns, memory_size: int) -> None:
        super().__init__()
        self.acted, self.observed, self.hidden = acted, observed, hidden
        products = acted.size * observed.size
        self.has_products = products <= MAX_PRODUCTS
        self.embedding = nn.Linear(acted.size + observed.size + self.has_products * products, EMBEDDING)
        nn.init.normal_(self.embedding.weight, 0, 0.5)
        self.memory = LSTM(EMBEDDING, memory_size, memory_init=30, input_init=0.15)
        self.widths = [len(hidden.owners), len(hidden.reals), len(hidden.reals)]
        self.size = sum(self.widths)
        self.head = nn.Linear(memory_size, self.size)
        self.membership = (hidden.owners[:, None] == hidden.owners.unique()).float()  # [values, symbols]

    def step(self, actions: Tensor, observations: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The beliefs and the next memory, from a row of numbers for each action and observation."""
        outputs, memory = self.memory.step(self._inputs(actions, observations), memory)
        return self.beliefs(outputs), memory

    def branches(self, actions: Tensor, observations: Tensor, memory: Tensor) -> Tensor:
        """The beliefs of `step`, faster, where K rows in turn follow each row of the memory."""
        inputs, (weights,) = self._inputs(actions, observations).numpy(), self.memory.layer_arrays()
        return self.beliefs(torch.from_numpy(lstm_branches(inputs, *weights, memory.numpy())))

    def beliefs(self, outputs: Tensor) -> Tensor:
        """[n, size], from the LSTM's outputs."""
        return torch.cat(self._posterior(outputs), dim=1)

    def loss(self, actions: Tensor, observations: Tensor, states: Tensor, lengths: np.ndarray) -> Tensor:
        """The negative log-likelihood of each state, less a constant, in episodes that lie end to end."""
        start = self.memory.initial_state(len(lengths))
        outputs = self.memory.unroll_ragged(self._inputs(actions, observations), lengths, start)
        probabilities, means, deviations = self._posterior(outputs)
        errors = (self.hidden.standardized(states) - means) / deviations
        of_symbols = -(self.hidden.one_hot(states) * probabilities.log()).sum(dim=1)
        return of_symbols + (deviations.log() + errors.square() / 2).sum(dim=1)

    def _inputs(self, actions: Tensor, observations: Tensor) -> Tensor:
        """What an observation means depends on the action, so the LSTM also gets their products."""
        codes = [self.acted.encode(actions), self.observed.encode(observations)]
        if self.has_products:
            codes.append((codes[0][:, :, None] * codes[1][:, None, :]).flatten(1))
        return self.embedding(torch.cat(codes, dim=1)).relu()

    def _posterior(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, means, deviations = (GAIN * self.head(outputs)).split(self.widths, dim=1)
        # All the softmaxes at once, since torch is slow on many narrow ones.
        weights = logits.clamp(-MAX_LOGIT, MAX_LOGIT).exp()
        probabilities = weights / (weights @ self.membership @ self.membership.T)
        return probabilities, means, functional.softplus(deviations) + LEAST_DEVIATION


class FilterTracker(Tracker):
    """A state is the LSTM's, and the features are the beliefs."""

    def __init__(self, filter: Filter, observation_space: Any) -> None:
        self.filter, self.observation_space, self.size = filter, observation_space, filter.size

    def start(self, observations: Any) -> np.ndarray:
        rows = observation_rows(self.observation_space, observations)
        actions = np.full((len(rows), len(self.filter.acted.low)), NO_ACTION)
        return self._step(self.filter.memory.initial_state(len(rows)), actions, rows)

    def update(self, state: Any, actions: Any, observations: Any, rewards: Any = None) -> np.ndarray:
        rows = observation_rows(self.observation_space, observations)
        return self._step(torch.tensor(state), np.reshape(actions, (len(state), -1)), rows)

    @torch.no_grad()
    def features(self, state: Any) -> np.ndarray:
        return self.filter.beliefs(torch.tensor(state[:, 0])).numpy()

    @torch.no_grad()
    def _step(self, memory: Tensor, actions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.filter.step(torch.tensor(actions), torch.from_numpy(rows), memory)[1].numpy()
