"""The seam for further losses: `Auxiliary`, and what it is given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from agents.memory.counts import ActionColumns
from agents.recurrent.actions import Actions
from agents.recurrent.encoding import Encoder
from agents.recurrent.sequences import Sequences, state_features, state_numbers


@dataclass(frozen=True)
class AuxiliarySpec:
    """What an auxiliary or a critic may need to build its networks."""

    i_state_size: int
    observation_space: spaces.Space
    action_space: spaces.Space
    gamma: float
    encoder: Encoder = field(repr=False)
    actions: Actions = field(repr=False)
    learned_size: int = 0  # of the features that a CNN or an extractor gives the memory
    n_states: int | None = None  # of a table, for a privileged part only
    state_size: int = 0  # the width of the true state's features, likewise
    action_columns: ActionColumns | None = None  # where the i-state has counts

    @property
    def dense_size(self) -> int:
        """The i-state's leading columns that our dense heads read: all but many counts."""
        return self.action_columns.dense if self.action_columns else self.i_state_size

    @property
    def observation_size(self) -> int:
        """The width of `batch.observation_features`."""
        return self.encoder.size

    @property
    def action_size(self) -> int:
        """The width of `batch.action_features`."""
        return self.actions.size


class Batch:
    """N steps of whole sequences, end to end, with no padding. Every field is a tensor with N rows.

    Observations have the form of their space, and are a dict or a tuple of tensors where it is one.
    All auxiliaries share a field, so it keeps its gradient even if the first reads it under `no_grad`.
    """

    def __init__(
        self,
        spec: AuxiliarySpec,
        sequences: Sequences,
        outputs: Tensor,
        inputs: Tensor,
        reward_unit: float,
    ) -> None:
        """`outputs` and `inputs` are the memory's, for each row of the sequences."""
        self.spec, self.sequences, self.reward_unit = spec, sequences, reward_unit
        self.outputs, self._inputs = outputs, inputs
        self._rows = sequences.later_rows() - 1
        self.privileged = False

    def __len__(self) -> int:
        return len(self._rows)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.outputs.device)

    @cached_property
    @torch.enable_grad()
    def i_states(self) -> Tensor:
        """[N, H], with gradient to the memory."""
        return self.outputs.index_select(0, self._tensor(self._rows))

    @cached_property
    @torch.enable_grad()
    def next_i_states(self) -> Tensor:
        """The same after the step's action and next observation, at an episode's last step too."""
        return self.outputs.index_select(0, self._tensor(self._rows + 1))

    @cached_property
    def codes(self) -> Tensor:
        return self._tensor(self.sequences.codes[self._rows])

    @cached_property
    def next_codes(self) -> Tensor:
        return self._tensor(self.sequences.codes[self._rows + 1])

    @cached_property
    def observations(self) -> Any:
        return self.spec.encoder.observations(self.codes)

    @cached_property
    def next_observations(self) -> Any:
        return self.spec.encoder.observations(self.next_codes)

    @cached_property
    def observation_features(self) -> Tensor:
        """One-hot symbols, then standardized reals, for any space. Pictures are left out."""
        return self.spec.encoder(self.codes)

    @cached_property
    def next_observation_features(self) -> Tensor:
        return self.spec.encoder(self.next_codes)

    @cached_property
    @torch.enable_grad()
    def next_learned_features(self) -> Tensor:
        """What the CNN or the extractor makes of the next observation."""
        return self._inputs[self._tensor(self._rows + 1), : self.spec.learned_size]

    @cached_property
    def held_actions(self) -> Tensor:
        """The actions as `spec.actions` holds them: numbered from 0 in a small discrete space."""
        return self._tensor(self.sequences.actions[self._rows + 1])

    @cached_property
    def actions(self) -> Tensor:
        """As the env got them."""
        return self._tensor(self.spec.actions.to_env(self.sequences.actions[self._rows + 1]))

    @cached_property
    def action_features(self) -> Tensor:
        """One-hot for discrete actions, and scaled to [−1, 1] for continuous ones."""
        return self.spec.actions.features(self.held_actions)

    @cached_property
    def action_masks(self) -> Tensor:
        """The actions that were allowed, with the columns of `action_features`."""
        return self._tensor(self.sequences.masks[self._rows])

    @cached_property
    def next_action_masks(self) -> Tensor:
        """After an episode's last step they are not known, and allow nothing, if the env has masks."""
        return self._tensor(self.sequences.masks[self._rows + 1])

    @cached_property
    def rewards(self) -> Tensor:
        """In the env's units. Divide by `reward_unit` for the scale that the critic works in."""
        return self._tensor(self.sequences.rewards[self._rows + 1])

    @cached_property
    def on_policy(self) -> Tensor:
        """The policy of that time chose the action, and not the random exploration."""
        return self._tensor(self.sequences.on_policy[self._rows + 1])

    @cached_property
    def first(self) -> Tensor:
        """The step is an episode's first."""
        return self._tensor(self.sequences.openings()[self._rows])

    @cached_property
    def last(self) -> Tensor:
        """The step is its sequence's last, so that the next row belongs to another."""
        return self._tensor(self.sequences.at_last_steps(True))

    @cached_property
    def terminated(self) -> Tensor:
        return self._tensor(self.sequences.at_last_steps(self.sequences.terminated))

    @cached_property
    def truncated(self) -> Tensor:
        return self._tensor(self.sequences.at_last_steps(self.sequences.truncated))

    @property
    def states(self) -> Tensor:
        """The numbers of a table's true states, for a privileged auxiliary."""
        return self._tensor(state_numbers(self._true_states(self._rows))).long()

    @property
    def next_states(self) -> Tensor:
        return self._tensor(state_numbers(self._true_states(self._rows + 1))).long()

    @property
    def state_features(self) -> Tensor:
        """The model's features of the true states, [N, spec.state_size], for a privileged auxiliary."""
        return self._tensor(state_features(self._true_states(self._rows), self.spec.state_size))

    @property
    def next_state_features(self) -> Tensor:
        return self._tensor(state_features(self._true_states(self._rows + 1), self.spec.state_size))

    def _true_states(self, rows: np.ndarray) -> np.ndarray:
        if not self.privileged:
            raise ValueError("only an auxiliary with privileged = True may read the true states")
        return self.sequences.states[rows]


class Auxiliary(nn.Module, ABC):
    """A further loss on the i-states. Its parameters are trained and saved with the agent.

    With `source = "rollout"` it joins each RL step. With "replay" it is given old histories.
    `privileged = True` gives it the true states, and labels the run.
    The agent multiplies all its losses by `weight`, and each by its entry in `loss_weights`, if it has one.
    """

    source: Literal["rollout", "replay"] = "rollout"
    privileged: bool = False
    weight: float = 1.0

    def __init__(self, spec: AuxiliarySpec) -> None:
        super().__init__()
        self.spec = spec
        self.loss_weights: dict[str, float] = {}

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Each loss by its name, with a value for each step. Its mean is logged as train/NAME."""

    def weight_of(self, name: str) -> float:
        return self.weight * self.loss_weights.get(name, 1.0)

    def after_update(self) -> None:
        """Called once after each update of the agent, as for moving a target network."""

    def rescale(self, factor: float) -> None:
        """Called when the reward unit changes. Multiply what you predict in that unit by this."""


def merged(*logs: dict[str, Any]) -> dict[str, Any]:
    """Losses or metrics by their names. One must never take another's place in the log."""
    names = [name for log in logs for name in log]
    if len(set(names)) < len(names):
        raise ValueError(f"two losses are named {max(names, key=names.count)!r}; rename the auxiliary's")
    return {name: value for log in logs for name, value in log.items()}


def weighted_losses(auxiliary: Auxiliary, batch: Batch) -> dict[str, tuple[float, Tensor]]:
    """Each of the auxiliary's losses, checked, with its weight."""
    batch.privileged = auxiliary.privileged
    losses = auxiliary.losses(batch)
    if not (isinstance(losses, dict) and losses):
        raise ValueError(f"{type(auxiliary).__name__}.losses should return a dict from names to tensors")
    for name, loss in losses.items():
        if not isinstance(loss, Tensor) or loss.shape != (len(batch),):
            raise ValueError(
                f"the loss {name!r} of {type(auxiliary).__name__} has shape {tuple(np.shape(loss))}; "
                f"it should be a tensor with a value for each step, of shape ({len(batch)},)"
            )
    return {name: (auxiliary.weight_of(name), loss) for name, loss in losses.items()}
