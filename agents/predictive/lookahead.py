"""Planning in the i-state MDP that φ, the o-model and the r-model form."""

import numpy as np
import torch
from torch import Tensor

from agents.recurrent.policy import MlpLstmPolicy


@torch.no_grad()
def action_values(
    policy: MlpLstmPolicy,
    i_states: Tensor,
    memory: Tensor,
    gamma: float,
    rng: np.random.Generator,
    samples: int = 1,
) -> Tensor:
    """Q(n, a) = m_r(n, a) + γ Pr(going on | n, a) E_o V(φ(n, a, o)), [M, A], with o drawn from the o-model."""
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
    return (prediction.reward + gamma * torch.sigmoid(-prediction.ending_logit) * future).view(n, n_actions)
