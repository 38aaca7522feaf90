"""The tracker of an agent that may have an o-model and an r-model."""

from typing import Any

import numpy as np
import torch

from agents.predictive.policy import MlpLstmPolicy
from agents.recurrent.tracker import NetworkTracker
from pomdp_gym.trackers import Forecast


class PredictiveTracker(NetworkTracker):
    policy: MlpLstmPolicy

    @torch.no_grad()
    def forecast(self, state: np.ndarray, actions: Any) -> Forecast:
        """The probabilities of the next symbols, side by side, and the reward in the env's units."""
        policy = self.policy
        if not policy.predictive:
            return Forecast()
        given = policy.tensor(self.features(state)), policy.tensor(self._held(actions, len(state)))
        probabilities = policy.o_model(*given).log_probabilities.exp().numpy(force=True)
        rewards = policy.r_model(*given)[0].numpy(force=True) * policy.reward_unit
        return Forecast(probabilities if policy.encoder.n_symbols else None, rewards)
