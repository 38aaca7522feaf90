"""One small network for all actions, so that a rule is learned once and not once for each action."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from agents.recurrent.architecture import Architecture
from agents.recurrent.auxiliary import Auxiliary, AuxiliarySpec, Batch
from agents.recurrent.compiled.block_linear import block_outputs
from agents.recurrent.layers import LEAKY_RELU, Standardizer, head
from agents.recurrent.term_weights import TermWeights

WIDTH, N_LOCAL = 16, 3
REWARD_WEIGHT = 5.0
Q_GAIN = 0.1  # of the correction, since Adam's noise in it would drown the gaps between actions


class SharedHead(nn.Module):
    """Scores each action from its own counts and a few learned numbers, by weights that all actions share.

    A score is a weighted sum of *terms*: the forecast reward, the forecast probability of each symbol if the
    observation is one of a few, and a correction that the RL loss learns. At first only the reward and the
    correction count, so the head begins as the policy with the shortest horizon.
    """

    def __init__(self, standardizer: Standardizer, spec: AuxiliarySpec, architecture: Architecture) -> None:
        super().__init__()
        assert spec.action_columns is not None
        _, n_actions, size = self.columns = spec.action_columns
        sizes = spec.encoder.symbol_sizes
        self.n_symbols = sizes[0] if len(sizes) == 1 and sizes[0] <= WIDTH else 0
        *layers, trunk_size = architecture.layers("pi") or [0]
        activation = architecture.activation_fn or LEAKY_RELU
        self.gain = Q_GAIN if architecture.greedy else 1.0
        dense = head(spec.dense_size, layers, trunk_size + WIDTH, activation)
        self.trunk = nn.Sequential(standardizer, *dense)
        self.activation = activation()
        self.local = nn.Linear(trunk_size + n_actions * size, n_actions * N_LOCAL)
        self.shared = nn.Linear(size + N_LOCAL, WIDTH, bias=False)
        self.term_weights = TermWeights(self.n_symbols)
        self.forecast = nn.Linear(WIDTH, 1 + self.n_symbols)
        self.correction = nn.Linear(WIDTH, 1, bias=False)
        self.local.weight.data *= 0.1
        self.correction.weight.data.zero_()

    def forward(self, i_states: Tensor, actions: Tensor | None = None) -> Tensor:
        """The scores [N, actions], or [N] for an action each, which costs far less."""
        terms = self.terms(i_states, actions)
        return self.term_weights(terms.flatten(1)).view(terms.shape[1:])

    def terms(self, i_states: Tensor, actions: Tensor | None = None) -> Tensor:
        """[terms, N, actions] or [terms, N]. The terms come first, since torch is slow on narrow rows."""
        hidden = self.hidden(i_states, actions)
        columns = hidden.reshape(-1, WIDTH).T
        forecasts = torch.addmm(self.forecast.bias[:, None], self.forecast.weight, columns).detach()
        symbols = [forecasts[1:].softmax(0)] if self.n_symbols else []
        terms = torch.cat([forecasts[:1], *symbols, self.gain * self.correction.weight @ columns])
        return terms.unflatten(1, hidden.shape[:-1])

    def hidden(self, i_states: Tensor, actions: Tensor | None = None) -> Tensor:
        common, n_actions, size = self.columns
        outputs = self.trunk(i_states)
        trunk, context = outputs.split([outputs.shape[1] - WIDTH, WIDTH], dim=1)
        counts = i_states.detach()[:, common:]
        read = torch.cat([self.activation(trunk), counts], dim=1)
        own = counts.unflatten(1, (n_actions, size))
        if actions is None:
            local, context = self.local(read).unflatten(1, (n_actions, N_LOCAL)), context[:, None]
        else:
            local = block_outputs(self.local, read, actions, N_LOCAL)
            own = own[torch.arange(len(own), device=own.device), actions]
        return (self.shared(torch.cat([own, local], dim=-1)) + context).relu()


class Forecasts(Auxiliary):
    """The losses of a shared head's forecasts. They are far less noisy than a return."""

    def __init__(self, spec: AuxiliarySpec, shared: SharedHead) -> None:
        super().__init__(spec)
        self.head = shared
        self.loss_weights = {"reward_forecast_loss": REWARD_WEIGHT}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        outputs = self.head.forecast(self.head.hidden(batch.i_states, batch.held_actions))
        rewards, logits = outputs[:, 0], outputs[:, 1:]
        losses = {"reward_forecast_loss": (rewards - batch.rewards / batch.reward_unit).square()}
        if logits.shape[1]:
            symbols = batch.next_codes[:, 0].long()
            losses["symbol_forecast_loss"] = cross_entropy(logits, symbols, reduction="none")
        return losses

    def rescale(self, factor: float) -> None:
        for parameter in self.head.forecast.parameters():
            parameter.data[0] *= factor
        self.head.term_weights.forget()
