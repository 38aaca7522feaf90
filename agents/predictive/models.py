"""The o-model and the r-model, as auxiliaries."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, binary_cross_entropy_with_logits

from agents.memory.overrides import is_plain
from agents.predictive import losses
from agents.predictive.reference import Reference
from agents.recurrent.actions import EnumerableActions
from agents.recurrent.auxiliary import Auxiliary, AuxiliarySpec, Batch
from agents.recurrent.compiled.block_linear import block_outputs
from agents.recurrent.encoding import channels_first
from agents.recurrent.layers import by_symbol, head, leading, scale_outputs
from pomdp_gym.compiling import njit

MIN_DEVIATION = 0.01  # of a standardized real; else one that is certain would swamp every other loss
THUMBNAIL = 8  # the most cells along each side
FEW_SYMBOLS = 8


class ActionHead(nn.Sequential):
    """A function of an i-state and an action.

    Where the actions can be enumerated it has outputs for each, so that one pass serves a whole lookahead.
    Otherwise it takes the action as an input.
    """

    def __init__(self, spec: AuxiliarySpec, outputs: int) -> None:
        size = spec.dense_size
        if isinstance(spec.actions, EnumerableActions):
            super().__init__(*head(size, [size], spec.action_size * outputs))
        else:
            super().__init__(*head(size + spec.action_size, [size], outputs))
        self.space, self.size, self.outputs = spec.actions, size, outputs

    def at(self, i_states: Tensor, actions: Tensor | None) -> Tensor:
        """[N, outputs] for an action each. None stands for all enumerable actions: [N × A, outputs]."""
        i_states = leading(i_states, self.size)
        if not isinstance(self.space, EnumerableActions):
            assert actions is not None
            return self(torch.cat([i_states, self.space.features(actions)], dim=1))
        if actions is None:
            return self(i_states).view(len(i_states) * self.space.n, self.outputs)
        *layers, last = self
        if not is_plain(self, ActionHead):
            return self(i_states).unflatten(1, (self.space.n, self.outputs))[range(len(actions)), actions]
        for layer in layers:
            i_states = layer(i_states)
        return block_outputs(last, i_states, actions, self.outputs)


class ObservationPrediction(NamedTuple):
    """The observation that follows an i-state and an action. Symbols are categorical, and reals Gaussian."""

    log_probabilities: Tensor  # [N, sum of the symbols' sizes]
    mean: Tensor  # [N, reals], standardized
    deviation: Tensor  # [reals]
    thumbnails: Tensor  # [N, cells]


class ReferenceTargets:
    """What both models need in order to learn from the inferential reference, and not from samples."""

    reference: Reference | None = None
    count_weighted = False


class ObservationModel(ReferenceTargets, Auxiliary):
    """Predicts the next observation. Of a picture it predicts a thumbnail: the mean color in a coarse grid.

    That target is a fixed function of the pixels. One made of learned features could collapse, since the
    CNN could make any prediction right by putting out a constant.
    """

    source = "replay"

    def __init__(self, spec: AuxiliarySpec) -> None:
        super().__init__(spec)
        encoder = spec.encoder
        shapes = [
            shape if channels_first(shape) else (shape[2], *shape[:2]) for shape in encoder.picture_shapes
        ]
        self.grids = [(min(height, THUMBNAIL), min(width, THUMBNAIL)) for _, height, width in shapes]
        cells = sum(
            shape[0] * height * width for shape, (height, width) in zip(shapes, self.grids, strict=True)
        )
        self.parts = [encoder.one_hot_size, encoder.n_reals, cells]
        self.log_deviation = nn.Parameter(torch.zeros(encoder.n_reals))
        self.net = ActionHead(spec, sum(self.parts))
        # Lookahead must imagine the learned features too. This head learns them without moving anything else.
        self.feature_net = ActionHead(spec, spec.learned_size) if spec.learned_size else None

    def forward(self, i_states: Tensor, actions: Tensor | None = None) -> ObservationPrediction:
        logits, mean, thumbnails = self.net.at(i_states, actions).split(self.parts, dim=1)
        log_probabilities = _log_softmax(logits, self.spec.encoder.symbol_sizes)
        return ObservationPrediction(
            log_probabilities, mean, self.log_deviation.exp() + MIN_DEVIATION, thumbnails
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        prediction, encoder = self(batch.i_states, batch.held_actions), self.spec.encoder
        if self.reference is not None:
            count, _, counts = map(batch.i_states.new_tensor, self.reference.statistics(batch.sequences))
            # Replay meets (h, a) in proportion to its count, so the count is divided out of the loss.
            if self.count_weighted:
                loss = losses.dirichlet_loss(prediction.log_probabilities, counts, encoder.symbol_sizes)
            else:
                loss = losses.cross_entropy(prediction.log_probabilities, counts) / count
        else:
            symbols, reals = batch.next_observation_features.split(self.parts[:2], dim=1)
            loss = losses.cross_entropy(prediction.log_probabilities, symbols)
            if encoder.n_reals:
                loss = loss + losses.gaussian_loss(prediction.mean, prediction.deviation, reals)
        if self.grids:
            pictures = zip(encoder.pictures(batch.next_codes), self.grids, strict=True)
            thumbnails = torch.cat([adaptive_avg_pool2d(*each).flatten(1) for each in pictures], dim=1)
            loss = loss + losses.squared_error(prediction.thumbnails, thumbnails).sum(1)
        if self.feature_net is None:
            return {"observation_loss": loss}
        guess = self.feature_net.at(batch.i_states.detach(), batch.held_actions)
        missed = losses.squared_error(guess, batch.next_learned_features.detach())
        return {"observation_loss": loss, "feature_loss": missed.mean(1)}

    def draw(self, prediction: ObservationPrediction, rng: np.random.Generator) -> Tensor:
        """Symbols and reals from the prediction, as the encoder would put them out, [N, encoder.size]."""
        probabilities = prediction.log_probabilities.exp()
        sizes = np.array(self.spec.encoder.symbol_sizes, int)
        uniforms = rng.random((len(probabilities), len(sizes)))
        drawn = _one_hot_draws(probabilities.numpy(force=True), sizes, uniforms)
        symbols = torch.as_tensor(drawn, device=probabilities.device)
        if not self.parts[1]:
            return symbols
        noise = prediction.mean.new_tensor(rng.standard_normal(prediction.mean.shape))
        return torch.cat([symbols, prediction.mean + prediction.deviation * noise], dim=1)


class RewardModel(ReferenceTargets, Auxiliary):
    """Predicts the reward, in reward units, and whether the episode ends.

    With `given_observation` a second head corrects the ending's logit from the next i-state. Lookahead needs
    that wherever the observation tells whether the episode has ended.
    """

    source = "replay"
    has_seen_an_ending: Tensor

    def __init__(self, spec: AuxiliarySpec, given_observation: bool = True) -> None:
        super().__init__(spec)
        self.net = ActionHead(spec, 2)
        self.correction = nn.Linear(spec.i_state_size, 1) if given_observation else None
        if self.correction is not None:
            nn.init.zeros_(self.correction.weight)
            nn.init.zeros_(self.correction.bias)
            self.register_buffer("has_seen_an_ending", torch.tensor(False))

    @property
    def corrects(self) -> bool:
        """Where no episode ends the second head has nothing to learn, and trying would disturb the memory."""
        return self.correction is not None and bool(self._buffers["has_seen_an_ending"])

    def notice(self, terminated: np.ndarray) -> None:
        if self.correction is not None and terminated.any():
            self.has_seen_an_ending.fill_(True)

    def forward(self, i_states: Tensor, actions: Tensor | None = None) -> tuple[Tensor, ...]:
        """The reward, and the logit of the ending before the observation is known."""
        return self.net.at(i_states, actions).unbind(1)

    def rescale(self, factor: float) -> None:
        scale_outputs(self.net, factor, rows=slice(0, None, 2))

    def ending_given_observation(self, logit: Tensor, next_i_states: Tensor) -> Tensor:
        correction: Any = self.correction
        return logit.detach() + correction(next_i_states)[:, 0] if self.corrects else logit

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        (reward, logit), ended = self(batch.i_states, batch.held_actions), batch.terminated.float()
        ending = binary_cross_entropy_with_logits(logit, ended, reduction="none")
        self.notice(batch.sequences.terminated)
        if self.corrects:
            informed = self.ending_given_observation(logit, batch.next_i_states)
            ending = ending + binary_cross_entropy_with_logits(informed, ended, reduction="none")
        return {"reward_loss": self._reward_loss(reward, batch), "ending_loss": ending}

    def _reward_loss(self, reward: Tensor, batch: Batch) -> Tensor:
        targets = batch.rewards
        if self.reference is not None:
            targets = reward.new_tensor(self.reference.statistics(batch.sequences).reward_mean)
        return losses.squared_error(reward, targets / batch.reward_unit)


def _log_softmax(logits: Tensor, sizes: list[int]) -> Tensor:
    """Over each symbol's own columns."""
    if len(sizes) <= 1:
        return logits.log_softmax(1)
    if len(sizes) <= FEW_SYMBOLS:
        return torch.cat([part.log_softmax(1) for part in logits.split(sizes, dim=1)], dim=1)
    symbols = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes)).to(logits.device)
    return logits - by_symbol(logits, sizes).logsumexp(2).index_select(1, symbols)


@njit(cache=True)
def _one_hot_draws(probabilities: np.ndarray, sizes: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    drawn = np.zeros_like(probabilities)
    for row in range(len(drawn)):
        first = 0
        for symbol, size in enumerate(sizes):
            column, left = first, uniforms[row, symbol] - probabilities[row, first]
            while left > 0 and column < first + size - 1:
                column += 1
                left -= probabilities[row, column]
            drawn[row, column] = 1
            first += size
    return drawn
