"""Planning in the i-state MDP that φ, the o-model and the r-model form."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.predictive.predictor import Prediction
from agents.recurrent.policy import MlpLstmPolicy

LEAST_ENTROPY = 0.02  # nats; where all is certain, the o-model's leftover doubt earns little
LEAST_LOG_PROBABILITY = -7.0  # an action this rare is pushed no further down, so that it can come back


class Curiosity(NamedTuple):
    """A reward for observations that are more than twice as uncertain as usual.

    A rare cue in a predictable world earns much. Sensors that are noisy everywhere earn nothing.
    """

    coef: float
    usual_entropy: float

    def reward(self, prediction: Prediction) -> Tensor:
        excess = (prediction.entropy() - 2 * self.usual_entropy).relu()
        return self.coef * excess / (self.usual_entropy + LEAST_ENTROPY)


@torch.no_grad()
def action_values(
    policy: MlpLstmPolicy,
    i_states: Tensor,
    memory: Tensor,
    gamma: float,
    rng: np.random.Generator,
    samples: int = 1,
    curiosity: Curiosity | None = None,
) -> Tensor:
    """Q(n, a) = m_r(n, a) + γ Pr(going on | n, a) E_o V(φ(n, a, o)), [M, A], with o drawn from m_o."""
    if policy.predictor is None:
        raise ValueError("lookahead needs a predictor: use replay or reference targets")
    n, n_actions = len(i_states), policy.actions.n
    prediction = policy.predictor(i_states)
    taken = np.tile(np.eye(n_actions, n_actions + 1, dtype=np.float32), (n, 1))
    memory = memory.repeat_interleave(n_actions, dim=0)
    future = torch.zeros_like(prediction.reward)
    for _ in range(samples):
        inputs = np.hstack([policy.predictor.imagine(prediction, rng), taken])
        imagined, _ = policy.dynamics(policy.tensor(inputs)[None], memory)
        future += policy.value_net(imagined[0])[:, 0] / samples
    reward = prediction.reward + (curiosity.reward(prediction) if curiosity else 0)
    return (reward + gamma * torch.sigmoid(-prediction.ending_logit) * future).view(n, n_actions)


def planning_loss(log_policy: Tensor, q: Tensor, entropy_bonus: float, floor: float) -> Tensor:
    """−Σ_a (π_a + floor / A) g_a log π_a, [M], where g is q − bonus × log π less its mean under π.

    With a floor of 0 this has the exact all-actions policy gradient, which vanishes for an action that has
    died out. The floor revives it once the model says that it pays. Either way π ∝ exp(q / bonus) is at rest.
    """
    with torch.no_grad():
        probabilities, gain = log_policy.exp(), q - entropy_bonus * log_policy
        gain -= (probabilities * gain).sum(-1, keepdim=True)
        movable = (gain > 0) | (log_policy > LEAST_LOG_PROBABILITY)
        pull = (probabilities + floor / q.shape[-1] * movable) * gain
    return -(pull * log_policy).sum(-1)
