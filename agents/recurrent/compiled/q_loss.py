"""`QLoss` on numpy arrays, where the cell and the heads are ours. A test holds the two equal."""

from typing import Any

import numpy as np

from agents.recurrent.compiled.head import Gradients, Head
from agents.recurrent.compiled.unroll import Unrolled
from agents.recurrent.layers import IMPOSSIBLE
from agents.recurrent.network import PolicyNetwork
from agents.recurrent.sequences import Sequences


class ArrayQLoss:
    NAMES: tuple[str, ...] = ("q_loss",)

    def __init__(self, q_loss: Any, policy: PolicyNetwork, sequences: Sequences, memory: Unrolled) -> None:
        rows, gain, target = sequences.later_rows(), float(policy.value_gain), q_loss.target
        self._actor, self._critic = heads = Head(policy.action_net), Head(policy.value_net)
        best = np.where(sequences.masks[rows], self._actor(memory.next_i_states), IMPOSSIBLE).argmax(1)
        following = Unrolled(target, sequences).next_i_states
        next_values = gain * _q(Head(target.action_net), Head(target.value_net), following, best)
        returns, known = q_loss.returns(sequences, best, next_values)
        self._taken = sequences.actions[rows]
        self._errors = (known * (_q(*heads, memory.i_states, self._taken) - returns / gain))[:, None]
        self._n_actions, self.values = policy.actions.size, self._errors**2

    def backward(
        self, weights: np.ndarray, found: Gradients, d_i_states: np.ndarray, d_next: np.ndarray
    ) -> None:
        d_q = 2 * weights * self._errors
        d_advantages = np.repeat(-d_q / self._n_actions, self._n_actions, axis=1)
        d_advantages[np.arange(len(d_q)), self._taken] += d_q[:, 0]
        self._actor.backward(d_advantages, found, d_i_states)
        self._critic.backward(d_q, found, d_i_states)


def _q(actor: Head, critic: Head, i_states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    advantages = actor(i_states)
    return critic(i_states)[:, 0] + advantages[np.arange(len(actions)), actions] - advantages.mean(1)
