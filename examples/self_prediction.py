"""A loss of your own: predict the next i-state from this one and the action.

PYTHONPATH=examples pomdp-gym train --env TMaze --auxiliaries self_prediction:SelfPrediction
"""

import torch
from torch import nn

from agents import Auxiliary


class SelfPrediction(Auxiliary):
    """The target is detached. Otherwise the memory could lower the loss by becoming a constant."""

    source = "rollout"

    def __init__(self, spec, width=64):
        super().__init__(spec)
        self.model = nn.Sequential(
            nn.Linear(spec.i_state_size + spec.action_size, width),
            nn.ReLU(),
            nn.Linear(width, spec.i_state_size),
        )

    def losses(self, batch):
        predicted = self.model(torch.cat([batch.i_states, batch.action_features], dim=1))
        return {"self_prediction_loss": (predicted - batch.next_i_states.detach()).square().mean(dim=1)}
