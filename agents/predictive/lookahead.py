"""Planning in the i-state MDP that the memory, the o-model and the r-model form."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agents.predictive.policy import MlpLstmPolicy
from agents.recurrent.actions import EnumerableActions
from agents.recurrent.actor import make_actor
from agents.recurrent.layers import IMPOSSIBLE

LEAST_LOG_PROBABILITY = -7.0  # an action this rare is pushed no further down, so that it can come back
SAMPLED_ACTIONS = 8  # for each i-state, where the actions cannot be enumerated
MAX_BYTES = 2**22  # of the states or the inputs that are imagined at once


class Planned(NamedTuple):
    """What lookahead found at M of a rollout's steps."""

    slots: np.ndarray  # for each step its row below, or −1
    candidates: np.ndarray
    advantages: np.ndarray

    def at(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each step's weight and its rows. The weights have a mean of 1, and are 0 without a lookahead."""
        slots = self.slots[steps]
        weights = (slots >= 0) * np.float32(len(self.slots) / len(self.advantages))
        return weights, self.candidates[slots], self.advantages[slots]


def is_allowed(logits: Any) -> Any:
    """Of masked logits or log-probabilities, as an array or a tensor."""
    return logits > IMPOSSIBLE / 2


def candidate_actions(policy: MlpLstmPolicy, outputs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The actions to look ahead with, [M, A, ...]: all of them if they can be enumerated, or else samples."""
    space = policy.actions
    if isinstance(space, EnumerableActions):
        return np.tile(np.arange(space.n), (len(outputs), 1))
    return np.stack(
        [space.draw(outputs, noise) for noise in space.noise(rng, (SAMPLED_ACTIONS, len(outputs)))], 1
    )


@torch.no_grad()
def action_values(
    policy: MlpLstmPolicy,
    i_states: Tensor,
    memory: np.ndarray,
    candidates: np.ndarray,
    gamma: float,
    rng: np.random.Generator,
) -> Tensor:
    """Q(n, a) = m_r(n, a) + γ E_o [Pr(going on | n, a, o) V(φ(n, a, o))], [M, A], with o drawn from m_o.

    `memory` holds the packed states that go with the i-states, and `candidates` is `candidate_actions`'.
    """
    (n, n_actions), o_model, r_model = candidates.shape[:2], policy.o_model, policy.r_model
    row_bytes = max(policy.layout.row_bytes, 4 * policy.dynamics.input_size)
    if n > (most := max(1, MAX_BYTES // (n_actions * row_bytes))):
        parts = (
            (i_states[i : i + most], memory[i : i + most], candidates[i : i + most])
            for i in range(0, n, most)
        )
        return torch.cat([action_values(policy, *part, gamma, rng) for part in parts])

    actions = policy.tensor(candidates).flatten(0, 1)
    enumerable = isinstance(policy.actions, EnumerableActions)
    given = (i_states, None) if enumerable else (i_states.repeat_interleave(n_actions, dim=0), actions)
    prediction, (reward, ending) = o_model(*given), r_model(*given)
    learned = [] if o_model.feature_net is None else [o_model.feature_net.at(*given)]
    previous = policy.previous(
        actions, reward * policy.reward_unit, torch.zeros_like(reward, dtype=torch.bool)
    )
    encoded = [policy.scaled(o_model.draw(prediction, rng))] if policy.encoded_size else []
    inputs = torch.cat([*learned, *encoded, previous], dim=1).numpy(force=True)
    imagined = policy.tensor(make_actor(policy).branch(inputs, memory))
    going_on = torch.sigmoid(-r_model.ending_given_observation(ending, imagined))
    return (reward + gamma * going_on * policy.values(imagined)).view(n, n_actions)


def planning_loss(log_policy: Tensor, q: Tensor, entropy_bonus: float, floor: float) -> Tensor:
    """−Σ_a (π_a + floor / A) g_a log π_a, [M], where g is q − bonus × log π less its mean under π.

    With a floor of 0 this has the exact all-actions policy gradient, which vanishes for an action that has
    died out. The floor revives it once the model says that it pays. Either way π ∝ exp(q / bonus) is at rest.
    """
    with torch.no_grad():
        probabilities, gain = log_policy.exp(), q - entropy_bonus * log_policy
        gain -= (probabilities * gain).sum(-1, keepdim=True)
        movable = ((gain > 0) | (log_policy > LEAST_LOG_PROBABILITY)) & is_allowed(log_policy)
        weights = (probabilities + floor / q.shape[-1] * movable) * gain
    return -(weights * log_policy).sum(-1)
